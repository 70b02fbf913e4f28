"""The prompts, one to a file. A variable that is missing is an error, never an empty string."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from planfold_graphs.basics.values import preview, shrink, to_text
from planfold_graphs.llm.model import Message

_environment = Environment(
    loader=PackageLoader("planfold_graphs", "prompts"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.filters["json"] = preview
_environment.filters["text"] = lambda value, limit: to_text(shrink(value, limit))


def render(name: str, /, **values: Any) -> str:
    return _environment.get_template(f"{name}.jinja").render(values).strip()


def conversation(name: str, /, **values: Any) -> list[Message]:
    """The template's `system` and `user` blocks. The first holds what providers can cache."""
    template = _environment.get_template(f"{name}.jinja")
    context = template.new_context(values)
    return [
        Message(role=role, content="".join(template.blocks[role](context)).strip())
        for role in ("system", "user")
    ]
