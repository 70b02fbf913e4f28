"""Where a plan would pass an untrusted result to a write, as far as its text shows."""

from collections.abc import Collection, Iterator, Mapping

from pydantic import BaseModel, Field

from planfold_graphs.plan.complexity import tools_of
from planfold_graphs.plan.model import MODEL_KINDS, LoopStep, Step, ToolStep, walk
from planfold_graphs.plan.order import in_order
from planfold_graphs.plan.references import names_in
from planfold_graphs.tools.tool import Tool

Origins = dict[str, set[str]]


class Flow(BaseModel):
    step_id: str
    argument: str | None = Field(description="Null where a model will choose the calls.")
    source: str = Field(description="The step whose result is untrusted.")


def flows(steps: list[Step], tools: Mapping[str, Tool], earlier: Collection[str]) -> list[Flow]:
    """`earlier` names the untrusted results of a thread."""
    origins: Origins = {name: {name} for name in earlier}
    # A loop's `previous` and a group's inner order may each take a pass to reach a step.
    while True:
        known = sum(map(len, origins.values()))
        found = list(_trace(steps, tools, origins, set()))
        if sum(map(len, origins.values())) == known:
            return found


def _trace(
    steps: list[Step], tools: Mapping[str, Tool], origins: Origins, item: set[str]
) -> Iterator[Flow]:
    for step in in_order(steps):

        def behind(template: object, step: Step = step) -> set[str]:
            names = names_in(template)
            names.update(step.depends_on if "deps" in names or step.kind in MODEL_KINDS else ())
            of_loop = item if names & {"item", "index", "previous"} else set()
            return of_loop.union(*(origins.get(name, ()) for name in names))

        own, called = (
            behind([getattr(step, name) for name in step.templates]),
            tools_of(step, tools),
        )
        read = {step.id} if any(tool.untrusted for tool in called) else set()
        if any(tool.effect == "write" or tool.keeps_its_input for tool in called):
            reaching: dict[str | None, set[str]] = {None: own | read}
            if isinstance(step, ToolStep):
                reaching = {name: behind(template) for name, template in step.args.items()}
            for argument, sources in reaching.items():
                yield from (
                    Flow(step_id=step.id, argument=argument, source=s) for s in sorted(sources)
                )
        inner = item
        if isinstance(step, LoopStep):
            inner = item | own | (origins.get(step.id, set()) if step.until else set())
        yield from _trace(step.children, tools, origins, inner)
        inside = (origins.get(child.id, ()) for child in walk(step.children))
        origins[step.id] = set() if step.kind == "ask" else own.union(read, *inside)
