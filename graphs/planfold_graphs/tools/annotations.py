"""A callable's annotations, in the form in which pydantic reads them."""

import ast
import inspect
import sys
import typing
from contextlib import suppress
from functools import reduce
from operator import or_
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import typing_extensions
from pydantic import Field


def evaluated(annotation: Any, namespace: dict[str, Any], *, may_import: bool) -> Any:
    """The type that an annotation names. Raises `NameError`.

    With `may_import`, a name that is only imported under `TYPE_CHECKING` is imported now.
    """
    holder, imported = SimpleNamespace(__annotations__={"it": annotation}), dict[str, Any]()
    while True:
        try:
            return get_type_hints(holder, namespace, imported, include_extras=True)["it"]
        except NameError as error:
            name = str(error.name)
            if may_import and name not in imported:
                imported |= _imported_late(name, namespace)
                if name in imported:
                    continue
            raise


def _imported_late(name: str, namespace: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    with suppress(KeyError, OSError, TypeError, ImportError):
        tree = ast.parse(inspect.getsource(sys.modules[namespace["__name__"]]))
        for block in tree.body:
            is_late = isinstance(block, ast.If) and "TYPE_CHECKING" in ast.unparse(block.test)
            for line in ast.walk(block) if is_late else ():
                if isinstance(line, ast.Import | ast.ImportFrom):
                    line.names = [
                        one for one in line.names if name == (one.asname or one.name.split(".")[0])
                    ]
                    if line.names:
                        exec(ast.unparse(line), dict(namespace), found)
    return found


def members(annotation: Any) -> list[Any]:
    """The types that an annotation allows, and the notes that `Annotated` puts on them."""
    if get_origin(annotation) in (Annotated, typing.Union, UnionType):
        return [one for part in get_args(annotation) for one in members(part)]
    return [annotation]


def for_pydantic(annotation: Any, made: dict[Any, Any] | None = None) -> Any:
    """Text in `Annotated` becomes a description, and a `TypedDict` one that works on 3.11.

    `made` has the twins of the `TypedDict`s so far, so that a schema defines each once.
    """
    made = {} if made is None else made
    if typing_extensions.is_typeddict(annotation):
        return made.get(annotation) or _typed_dict(annotation, made)
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return Annotated[(for_pydantic(parts[0], made), *map(_as_note, parts[1:]))]
    if origin is Literal or (inner := tuple(for_pydantic(p, made) for p in parts)) == parts:
        return annotation
    return reduce(or_, inner) if origin is UnionType else origin[inner if inner[1:] else inner[0]]


def _as_note(note: Any) -> Any:
    text = getattr(note, "documentation", note)
    return Field(description=text) if isinstance(text, str) else note


def _typed_dict(given: Any, made: dict[Any, Any]) -> Any:
    # It is made empty and then filled, since a field may be of its own type.
    twin = made[given] = typing_extensions.TypedDict(given.__name__, {})  # type: ignore[operator]
    namespace = {given.__name__: given, **vars(sys.modules[given.__module__])}
    hints = get_type_hints(given, localns=namespace, include_extras=True)
    twin.__annotations__ = {name: for_pydantic(hint, made) for name, hint in hints.items()}
    for name in ("__required_keys__", "__optional_keys__", "__doc__", "__pydantic_config__"):
        if hasattr(given, name):
            setattr(twin, name, getattr(given, name))
    return twin
