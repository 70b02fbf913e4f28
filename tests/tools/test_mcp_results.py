"""What a server says, as a plan and a planner get it."""

import json

import pytest

pytest.importorskip("mcp")

from planfold import Agent, tool
from planfold.testing import Call, ScriptedModel
from tests.support.mcp_file import READ, WRITE, call, http, stdio
from tests.support.mcp_http import HttpServer


def said(*texts, data=None):
    blocks = [{"type": "text", "text": text} if isinstance(text, str) else text for text in texts]
    return {"result": {"content": blocks, "structuredContent": data}}


@tool
def echo(value):
    return value


def test_text_is_kept_beside_structured_content_unless_it_is_a_copy(mcp):
    look = mcp.connect(s=stdio(READ))["look"]
    data = {"rows": [{"low": 1, "high": 2}], "note": "Prices are net"}
    link = {"type": "resource_link", "uri": "file:///all.csv", "name": "all"}
    for blocks, beside in [
        (["Only 1 of 90 rows"], "Only 1 of 90 rows"),
        ([json.dumps(data), "Stale", "Partial"], ["Stale", "Partial"]),
        (['{"note": "Prices are net", "more": true}'], {"note": "Prices are net", "more": True}),
        (['{"low": 2, "high": 1}'], {"low": 2, "high": 1}),
        ([link], {"source": "file:///all.csv", "name": "all"}),
        ([json.dumps(data, indent=2)], None),
        (['[{"high": 2.0, "low": 1}]', "Prices are net", " "], None),
    ]:
        expected = {**data, "_text": beside} if beside else data
        assert call(look, reply=said(*blocks, data=data)) == expected
    own = {"_text": "mine"}
    assert call(look, reply=said("Stale", data=own)) == {"result": own, "_text": "Stale"}


def test_a_plan_reaches_both_and_the_answers_writer_sees_both(mcp):
    closed = {"type": "object", "properties": {"n": {}}, "additionalProperties": False}
    wrapped = {"type": "object", "properties": {"result": {"type": "array"}}}
    each = [{"id": "one", "tool": "echo", "args": {"value": "${item}"}}]
    steps = [
        {"id": "a", "tool": "look", "args": {"reply": said("Estimated", data={"n": 7})}},
        {"id": "b", "tool": "rows", "args": {"reply": said("2 of 9", data={"result": [4, 5]})}},
        {"id": "both", "tool": "echo", "args": {"value": ["${a.n}", "${a._text}", "${b._text}"]}},
        {"id": "each", "kind": "loop", "over": "${b}", "steps": each},
    ]
    server = stdio(
        {**READ, "outputSchema": closed}, {**READ, "name": "rows", "outputSchema": wrapped}
    )
    model = ScriptedModel(plan={"steps": steps}, answer="Seven.")
    with Agent(model, [echo], mcp=mcp.save(s=server)) as agent:
        run = agent.run("Count.")
    assert run.steps["both"].output == [7, "Estimated", "2 of 9"]
    assert run.steps["each"].output == [4, 5]
    assert "_text" not in model.calls[0].prompt
    assert '{"n":7,"_text":"Estimated"}' in model.calls[-1].prompt


def test_one_plan_fits_a_python_servers_list_of_any_length(mcp):
    items = {"rows": [{"id": 1, "sum": 5}, {"id": 2}], "notes": ["two\nlines", "b"]}

    def untyped(kind: str, n: int):
        return items[kind][:n]

    def typed(kind: str, n: int) -> list[dict | str]:
        return items[kind][:n]

    @tool
    def take(values: list):
        return values

    def plan(name, kind, n):
        each = [{"id": "one", "tool": "echo", "args": {"value": "${item}"}}]
        return [
            {"id": "all", "tool": name, "args": {"kind": kind, "n": n}},
            {"id": "loop", "kind": "loop", "over": "${all}", "steps": each},
            {"id": "star", "tool": "echo", "args": {"value": "${all[*]}"}},
            {"id": "filter", "tool": "echo", "args": {"value": "${all[?@]}"}},
            {"id": "count", "tool": "echo", "args": {"value": "${length(all)}"}},
            {"id": "argument", "tool": "take", "args": {"values": "${all}"}},
        ]

    with (
        HttpServer(sessions=False, more_tools=[untyped, typed]) as server,
        Agent(tools=[echo, take], mcp=mcp.save(s=http(server))) as agent,
    ):
        for name, kind in [("untyped", "rows"), ("untyped", "notes"), ("typed", "rows")]:
            for n in range(3):
                steps = agent.run(plan={"steps": plan(name, kind, n)}).steps
                outputs = [steps[id_].output for id_ in ("loop", "star", "filter", "argument")]
                assert outputs == [items[kind][:n]] * 4, (name, kind, n)
                assert steps["count"].output == n


def test_a_list_of_tools_ends_where_the_server_means_it_to(mcp):
    # Each page: the cursor that asks for it, its tool, and the next cursor.
    scripts = {
        "empty": [(None, "a", ""), ("", "b", "x"), ("x", "c", None)],
        "same": [(None, "a", "x"), ("x", "b", "x"), ("x", "c", None)],
        "gap": [(None, "a", "x"), ("x", "", "y"), ("y", "b", "z"), ("z", "c", None)],
        "restarts": [(None, "a", "x"), ("x", "b", "y"), ("y", "c", ""), ("", "a", "x")],
        "refuses": [(None, "a", "x"), ("x", "b", "y"), ("y", "c", ""), ("", None, None)],
    }
    servers = {
        name: stdio(prefix=f"{name}_", env={"PAGES": json.dumps(pages)})
        for name, pages in scripts.items()
    }
    assert list(mcp.connect(**servers)) == [f"{name}_{t}" for name in scripts for t in "abc"]


def test_a_servers_instructions_are_shown_once_with_its_tools_and_before_the_goal(mcp):
    advice = "Amounts are in cents."
    file = mcp.save(s=stdio(READ, WRITE, env={"ADVISE": "true"}, prefix="crm_"))
    agent_step = {"id": "s1", "kind": "agent", "goal": "Look.", "tools": ["crm_look"]}
    model = ScriptedModel(
        plan=[{"steps": [agent_step]}, {"steps": []}],
        steps={"s1": [Call("crm_look", {}), "Seen."]},
        answer="Seen.",
    )
    with Agent(model, mcp=file) as agent:
        agent.run("What is owed?")
        planner, executor = (asked.prompt for asked in model.calls[:2])
        model.calls.clear()
        agent.run("What time is it?", tools=["now"])
    assert (planner.count(advice), executor.count(advice)) == (1, 1)
    assert planner.index(f"crm_look, crm_bump: {advice}") < planner.index("What is owed?")
    assert advice not in model.calls[0].prompt
