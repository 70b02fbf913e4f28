"""Having a model write valid steps."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from planfold_graphs.basics.values import is_empty, to_json, to_text
from planfold_graphs.llm.model import Message, ReplySchema
from planfold_graphs.llm.replies import UnusableReply, json_object, json_values
from planfold_graphs.plan.model import Step, walk
from planfold_graphs.plan.revision import with_fresh_ids
from planfold_graphs.plan.validation import PlanBounds, validated
from planfold_graphs.plan.wire import plan_outline, plan_schema, read_steps, with_ids_first
from planfold_graphs.prompts.evidence import dumped_steps
from planfold_graphs.prompts.prompter import Prompter
from planfold_graphs.prompts.toolbox import toolbox
from planfold_graphs.runtime.gateway import CallOptions
from planfold_graphs.tools.tool import Tool

_ASK_FOR_LESS = "You may give just the first step, with more true."


@dataclass(frozen=True)
class PlanReply:
    steps: list[Step]
    # Whether the planner wants to see their results, and be asked again.
    more: bool
    # Only where the reply lists no steps.
    answer: str | None
    # Whether it listed steps that only restate finished ones.
    is_restated: bool
    text: str


async def ask_planner(
    prompter: Prompter,
    purpose: str,
    how: CallOptions,
    bounds: PlanBounds,
    *,
    fit: Callable[[list[Step]], list[Step]] | None = None,
    step_id: str | None = None,
    temperature: float | None = None,
    offer: Collection[str] = (),
    most_steps: int | None = None,
    only_tool: Tool | None = None,
    is_staged: bool = False,
    turns: Sequence[Message] = (),
    **values: Any,
) -> PlanReply:
    """Valid steps from the prompt named `purpose`. An invalid plan goes back with its issues.

    `offer` names the kinds of step to ask for, in the place of all that the bounds allow,
    `most_steps` how many, and `only_tool` which tool; others are accepted.
    `turns` follow the prompt.
    """
    kinds = offer or bounds.kinds
    bounds = replace(bounds, kinds=list(dict.fromkeys([*bounds.kinds, *offer])))
    fit = fit or partial(with_fresh_ids, taken=prompter.history.steps)
    # A "yes" says nothing of the tools that it needs, but the turns before it do.
    lately = [words.brief for words in prompter.earlier_turns.whole[-3:]]
    need = [prompter.request.goal, prompter.background, *lately, *values.values()]
    box = await toolbox(bounds.tools, " ".join(map(to_text, need)))
    is_repair, is_stepwise = purpose == "repair", bounds.max_steps == 1
    schema, outline = (
        form(
            {only_tool.name: only_tool} if only_tool else box.offered,
            kinds,
            has_unlisted_tools=box.has_unlisted and not only_tool,
            is_staged=is_staged,
            is_stepwise=is_stepwise,
            most_steps=min(bounds.max_steps, most_steps or bounds.max_steps),
        )
        for form in (plan_schema, plan_outline)
    )
    if is_embedded := prompter.is_planner_embedded:
        schema = with_ids_first(schema)
    values |= {"is_stepwise": is_stepwise, "is_repair": is_repair, "is_embedded": is_embedded}
    request = prompter.prompt(
        "planner", purpose, toolbox=box, kinds=kinds, is_staged=is_staged, **values
    )
    request = replace(
        request,
        messages=[*request.messages, *turns],
        step_id=step_id,
        schema=ReplySchema("repair" if is_repair else "plan", schema, outline=outline),
        temperature=temperature,
    )

    def read(text: str) -> PlanReply:
        said = _plan_in(text, is_staged)
        written = read_steps(said["steps"], bounds.tools, _referable(bounds))
        steps = validated(fit(written), bounds).steps
        answer = None if said["steps"] or is_empty(said.get("answer")) else to_text(said["answer"])
        # One step is seldom the whole way, so its result is shown unless an answer is in sight.
        must_look = is_staged and is_stepwise and is_empty(said.get("answer"))
        more = bool(steps) and (must_look or said.get("more") in (True, "true"))
        is_restated = bool(said["steps"]) and not steps
        if said["steps"]:  # shown words that it wrote before their evidence, it would trust them
            said.pop("answer", None)
        # Shown its reply under the ids that it chose, it would go on to refer to other steps.
        if [step.id for step in walk(steps)] != [step.id for step in walk(written)]:
            said = {**said, "steps": dumped_steps(steps)}
        return PlanReply(steps, more, answer, is_restated, to_json(said))

    if is_staged:
        how = replace(how, ask_again=f"{how.ask_again} {_ASK_FOR_LESS}")
    return await prompter.gateway.read(request, how, read)


def _plan_in(text: str, may_answer: bool) -> dict[str, Any]:
    try:
        said = json_object(text, "steps")
    except UnusableReply:
        lists = (v for v in json_values(text) if isinstance(v, list) and v)
        if steps := next((v for v in lists if all(isinstance(i, dict) for i in v)), None):
            return {"steps": steps}
        # A server that ignores the schema lets a model leave out the empty list.
        if may_answer and any(isinstance(v, dict) and v.get("answer") for v in json_values(text)):
            return {**json_object(text, "answer"), "steps": []}
        raise
    if not isinstance(said["steps"], list):
        raise UnusableReply('"steps" must be a list.')
    return said


def _referable(bounds: PlanBounds) -> Collection[str]:
    # `$item` and `$index` are plain text: the short form is for the ids of steps.
    known = (name for name in bounds.known if name not in ("item", "index", "previous"))
    return [*known, *bounds.earlier]
