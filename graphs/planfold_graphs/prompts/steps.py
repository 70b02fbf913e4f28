"""Having a model write valid steps."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from planfold_graphs.basics.values import to_text
from planfold_graphs.llm.model import ReplySchema
from planfold_graphs.llm.replies import UnusableReply, json_object, json_values
from planfold_graphs.plan.model import Step
from planfold_graphs.plan.revision import with_fresh_ids
from planfold_graphs.plan.validation import PlanBounds, validated
from planfold_graphs.plan.wire import plan_schema, read_steps
from planfold_graphs.prompts.prompter import Prompter
from planfold_graphs.prompts.toolbox import toolbox
from planfold_graphs.runtime.gateway import CallOptions


async def write_steps(
    prompter: Prompter,
    purpose: str,
    how: CallOptions,
    bounds: PlanBounds,
    *,
    fit: Callable[[list[Step]], list[Step]] = lambda steps: with_fresh_ids(steps, ()),
    step_id: str | None = None,
    temperature: float | None = None,
    offer: Collection[str] = (),
    **values: Any,
) -> list[Step]:
    """Valid steps from the prompt named `purpose`. An invalid plan goes back with its issues.

    `offer` names the kinds of step to ask for, in the place of all that the bounds allow.
    """
    kinds = offer or bounds.kinds
    bounds = replace(bounds, kinds=list(dict.fromkeys([*bounds.kinds, *offer])))
    values = {"goal": prompter.request.goal, "background": prompter.background, **values}
    box = await toolbox(bounds.tools, " ".join(to_text(value) for value in values.values()))
    schema = plan_schema(box.offered, kinds, has_unlisted_tools=box.has_unlisted)
    request = replace(
        prompter.prompt("planner", purpose, toolbox=box, kinds=kinds, **values),
        step_id=step_id,
        schema=ReplySchema("repair" if purpose == "repair" else "plan", schema),
        temperature=temperature,
    )

    def read(text: str) -> list[Step]:
        steps = fit(read_steps(_listed(text), bounds.tools, _referable(bounds)))
        return validated(steps, bounds).steps

    return await prompter.gateway.read(request, how, read)


def _listed(text: str) -> list[Any]:
    try:
        steps = json_object(text, "steps")["steps"]
    except UnusableReply:
        lists = (v for v in json_values(text) if isinstance(v, list) and v)
        if not (steps := next((v for v in lists if all(isinstance(i, dict) for i in v)), None)):
            raise
    if not isinstance(steps, list):
        raise UnusableReply('"steps" must be a list.')
    return steps


def _referable(bounds: PlanBounds) -> Collection[str]:
    # `$item` and `$index` are plain text: the short form is for the ids of steps.
    return [name for name in bounds.known if name not in ("item", "index", "previous")]
