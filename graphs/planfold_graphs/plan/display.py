"""A plan for people to read: one line a step, or a Mermaid flowchart."""

import re
from collections.abc import Iterator
from itertools import pairwise

from planfold_graphs.basics.values import preview
from planfold_graphs.plan.model import ConditionStep, LoopStep, Plan, Step, ToolStep, walk
from planfold_graphs.plan.references import needs


def describe(step: Step) -> str:
    """What a step does, on one line."""
    match step:
        case ToolStep():
            return describe_call(step.tool, step.args)
        case ConditionStep():
            return f"if {step.if_}"
        case LoopStep(until=str(until)):
            return f"loop until {until}"
    texts = (preview(getattr(step, name), 200) for name in step.templates[:1])
    return " ".join(["for each of" if step.kind == "loop" else step.kind, *texts])


def describe_call(tool: str, args: dict[str, object], limit: int = 200) -> str:
    return f"{tool}({', '.join(f'{name}={preview(arg, limit)}' for name, arg in args.items())})"


def mermaid(plan: Plan) -> str:
    # Numbered nodes, since an id such as `end` means something to Mermaid.
    node = {step.id: f"n{number}" for number, step in enumerate(walk(plan.steps))}
    edges = [(need, step.id) for step in walk(plan.steps) for need in needs(step)]
    for group in walk(plan.steps):
        if group.kind == "sequence":
            edges += pairwise(step.id for step in group.children)
    arrows = (f"  {node[a]} --> {node[b]}" for a, b in dict.fromkeys(edges) if a in node)
    return "\n".join(["flowchart TD", *_nodes(plan.steps, node, "  "), *arrows])


def _nodes(steps: list[Step], node: dict[str, str], indent: str) -> Iterator[str]:
    for step in steps:
        text = f"{step.id}: {step.description or describe(step)}"
        label = re.sub(r"[^\w .,:=()/*+{}$'-]", lambda match: f"#{ord(match[0])};", text)
        if not step.blocks:
            yield f'{indent}{node[step.id]}["{label}"]'
            continue
        yield f'{indent}subgraph {node[step.id]}["{label}"]'
        if isinstance(step, ConditionStep):
            for name, branch in (("then", step.then), ("else", step.else_)):
                if branch:
                    yield f'{indent}  subgraph {node[step.id]}_{name}["{name}"]'
                    yield from _nodes(branch, node, indent + "    ")
                    yield f"{indent}  end"
        else:
            yield from _nodes(step.children, node, indent + "  ")
        yield f"{indent}end"
