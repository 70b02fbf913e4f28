"""A plan, and its size, as text."""

import sys
from collections.abc import Iterator

from planfold.cli.terminal import as_json, one_line, printable
from planfold.formats.yaml_text import write_yaml
from planfold_graphs.plan.complexity import Complexity
from planfold_graphs.plan.display import describe, describe_call, mermaid
from planfold_graphs.plan.model import Plan, Step, ToolStep


def formatted(plan: Plan, form: str) -> str:
    if form == "json":
        return as_json(plan)
    if form == "yaml":
        return write_yaml(plan.model_dump(mode="json")).removesuffix("\n")
    return printable(mermaid(plan) if form == "mermaid" else "\n".join(outline(plan.steps)))


def outline(steps: list[Step], indent: str = "", *, whole: bool = False) -> Iterator[str]:
    """A line for each step. Long arguments are cut, unless they are wanted `whole`."""
    for step in steps:
        text = describe(step)
        if whole and isinstance(step, ToolStep):
            text = describe_call(step.tool, step.args, sys.maxsize)
        after = f"  after {', '.join(step.depends_on)}" if step.depends_on else ""
        yield f"{indent}{step.id}  {one_line(text, sys.maxsize)}{after}"
        for block in step.blocks:
            if block == "else_" and getattr(step, block):
                yield f"{indent}else"
            yield from outline(getattr(step, block), f"{indent}  ", whole=whole)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_of(size: Complexity) -> str:
    shape = f"{counted(size.steps, 'step')}, depth {size.depth}, width {size.width}"
    calls = (
        f"{noun}s as the data decides" if most is None else f"at most {counted(most, noun)}"
        for noun, most in (
            ("tool call", size.worst_case_tool_calls),
            ("model call", size.worst_case_model_calls),
        )
    )
    return f"{shape}, {counted(size.writes, 'write')}; {' and '.join(calls)}."
