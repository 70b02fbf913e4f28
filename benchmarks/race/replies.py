"""A game's next move, in the form that each racer asks for."""

import jsonschema

from benchmarks.race.billing import compact


def tool_calls(calls):
    made = [
        {"id": key, "type": "function", "function": {"name": name, "arguments": compact(args)}}
        for key, name, args in calls
    ]
    return {"content": None, "tool_calls": made}


def loop(game, body):
    calls = [
        (f"{step.id}_{place}" if step.is_sweep else step.id, step.tool, args)
        for step in game.move(can_refer=False)
        for place, args in enumerate(step.calls)
    ]
    return tool_calls(calls) if calls else {"content": game.answer()}


def plan(game, body, *, ends_early=False):
    """It sets `more` where its prompt says so or, with `ends_early`, only while it must."""
    if "response_format" not in body:
        return {"content": game.answer(cite=True)}
    schema, steps = body["response_format"]["json_schema"]["schema"], game.move(can_refer=True)
    is_told_to = not ends_early and "with more true" in body["messages"][-1]["content"]
    reply = {
        "steps": [_planned(step, steps, schema) for step in steps],
        "more": bool(steps) and (is_told_to or not game.is_decided),
        **({} if steps else {"answer": game.answer(cite=True)}),
    }
    jsonschema.validate(reply, schema)
    return {"content": compact(reply)}


def _planned(step, move, schema):
    (form,) = (
        form
        for form in schema["properties"]["steps"]["items"]["anyOf"]
        if step.tool in form["properties"].get("tool", {}).get("enum", ())
    )

    def call(name, args):
        known = {"id": name, "tool": step.tool, "args": args, "depends_on": list(step.follows)}
        return {field: known[field] for field in form["required"]}

    if not _is_loop(step, move):
        return call(step.id, planned_args(step))
    (name,) = step.calls[0]
    link = step.link(name)
    over = f"${{{link.path}}}" if link else [args[name] for args in step.calls]
    body = [call(f"{step.id}_each", {name: "${item}"})]
    return {"id": step.id, "kind": "loop", "over": over, "steps": body}


def planned_args(step):
    links = {name: f"${{{link.path}}}" for name, (_, link) in step.sources.items()}
    return step.calls[0] | links


def _is_loop(step, move):
    return step.is_sweep and bool(len(step.calls) > 1 or step.sources or step.id in _used(move))


def _used(move):
    return {source for step in move for source, _ in step.sources.values()}


def code_mode(game, body):
    if not (steps := game.move(can_refer=True)):
        return {"content": game.answer()}
    lines = []
    for group in _levels(steps) if game.task.has_slow_tools else [[step] for step in steps]:
        if len(group) == 1:
            lines.append(_statement(group[0], steps, "await ", game))
        else:
            calls = ", ".join(_expression(step, steps, "") for step in group)
            lines.append(f"{', '.join(step.id for step in group)} = await asyncio.gather({calls})")
    if len(lines) < len(steps):
        lines.insert(0, "import asyncio")
    if game.is_decided:
        lines.append(f"final_result(response={game.answer_as_code()})")
    else:
        lines.append(_results(steps))
    return tool_calls([(steps[0].id, "run_code", {"code": "\n".join(lines)})])


def smolagents(game, body):
    steps = game.move(can_refer=True)
    lines = [_statement(step, steps, "", game) for step in steps]
    # As the last expression, the results are shown once.
    lines.append(f"final_answer({game.answer_as_code()})" if game.is_decided else _results(steps))
    return {"content": "\n".join(["<code>", *lines, "</code>"])}


def _results(steps):
    return f"[{', '.join(step.id for step in steps)}]"


def _statement(step, move, wait, game):
    is_kept = not game.is_decided or game.task.answer.link
    return f"{step.id} = " * bool(is_kept) + _expression(step, move, wait)


def _expression(step, move, wait):
    if _is_loop(step, move):
        (name,) = step.calls[0]
        over = link.code if (link := step.link(name)) else [args[name] for args in step.calls]
        return f"[{wait}{step.tool}({name}=x) for x in {over}]"
    args = (
        f"{name}={link.code if (link := step.link(name)) else repr(value)}"
        for name, value in step.calls[0].items()
    )
    return f"{wait}{step.tool}({', '.join(args)})"


def _levels(steps):
    """Groups of steps that can run side by side."""
    depths = {}
    for step in steps:
        depths[step.id] = 1 + max((depths[source] for source in _used([step])), default=0)
    return [[s for s in steps if depths[s.id] == depth] for depth in sorted({*depths.values()})]
