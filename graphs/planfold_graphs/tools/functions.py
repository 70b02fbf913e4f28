"""Calling a Python function with a model's arguments, and the schemas of both ends."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    create_model,
)
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.basics.redaction import masked
from planfold_graphs.basics.schemas import Schema
from planfold_graphs.errors import ToolError
from planfold_graphs.tools.annotations import for_pydantic
from planfold_graphs.tools.code import Code
from planfold_graphs.tools.context import ToolContext
from planfold_graphs.tools.conversion import drained
from planfold_graphs.tools.signatures import LEFT_OUT, Signature, read_signature


def bad_arguments(name: str, problems: list[str]) -> ToolError:
    return ToolError(f"Bad arguments for {name}: {'; '.join(problems)}", code="bad_arguments")


def validated(
    name: str, model: type[BaseModel] | None, args: dict[str, Any], hidden: Collection[str]
) -> Any:
    """`args` as a `model`. Raises `ToolError`, also if they set a parameter that is `hidden`."""
    if taken := [f"{key!r} is not expected." for key in args if key in hidden]:
        raise bad_arguments(name, taken)
    try:
        return model and model.model_validate(args)
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
        raise bad_arguments(name, problems) from None


@dataclass(frozen=True)
class FunctionCall:
    """A tool's `run`, for a function."""

    name: str
    function: Callable[..., Any]
    signature: Signature
    arguments: type[BaseModel]

    @classmethod
    def of(cls, function: Callable[..., Any], name: str) -> "FunctionCall":
        signature, twins = read_signature(function), dict[Any, Any]()
        # Aliases let parameters have names that pydantic keeps for itself, such as `schema`.
        fields: dict[str, Any] = {f"field_{p.name}": _field(p, twins) for p in signature.open}
        config = ConfigDict(
            extra="allow" if signature.takes_any else "forbid",
            alias_generator=lambda field_name: field_name.removeprefix("field_"),
        )
        return cls(name, function, signature, create_model(name, __config__=config, **fields))

    def __hash__(self) -> int:
        return hash(self.arguments)

    def parameters(self) -> Schema:
        return dict(presentable(self.arguments.model_json_schema()))

    def returns(self) -> Schema | None:
        try:
            adapter = TypeAdapter(for_pydantic(self.signature.returns))
            schema = adapter.json_schema(mode="serialization", schema_generator=_AsConverted)
        except (PydanticUserError, NameError):
            return None
        return presentable(schema) or None

    async def __call__(self, args: dict[str, Any], context: ToolContext) -> Any:
        signature = self.signature
        hidden = {*signature.bound, *signature.supplied, signature.receiver or ""}
        parsed = validated(self.name, self.arguments, args, hidden)
        given = vars(parsed).items()
        values = {key.removeprefix("field_"): v for key, v in given if v is not LEFT_OUT}
        values |= parsed.model_extra or {}
        values |= {key: value for key, value in args.items() if isinstance(value, Code)}
        values |= {key: supply(context) for key, supply in signature.supplied.items()}
        positional = [values.pop(name) for name in signature.positional]
        call = partial(self.function, *positional, **values)
        is_async = inspect.iscoroutinefunction(self.function)
        result = call() if is_async else await in_thread(lambda: drained(call()))
        if not inspect.isawaitable(result):
            return result
        return result if inspect.isgenerator(result := await result) else drained(result)


def _field(parameter: inspect.Parameter, twins: dict[Any, Any]) -> tuple[Any, Any]:
    annotation, default = for_pydantic(parameter.annotation, twins), parameter.default
    if default is LEFT_OUT:
        return annotation, Field(default_factory=lambda: LEFT_OUT)
    if isinstance(default, FieldInfo):
        return annotation, default
    return annotation, Field() if default is parameter.empty else default


class _AsConverted(GenerateJsonSchema):
    """A result's schema, where its conversion differs from pydantic's."""

    def decimal_schema(self, schema: Any) -> Schema:
        return {"type": "number"}

    def bytes_schema(self, schema: Any) -> Schema:
        return {}

    # Named tuples, as two versions of pydantic describe them.
    call_schema = named_tuple_schema = bytes_schema


def presentable(schema: Any) -> Any:
    """`schema` without titles and secret defaults. An optional field keeps its description."""
    if isinstance(schema, list):
        return [presentable(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    shown = {
        key: value
        if key in ("default", "const", "enum") and "type" in schema
        else presentable(value)
        for key, value in schema.items()
        if not (key == "title" and isinstance(value, str))
        and not (key == "default" and masked(value) != value)
    }
    match shown:
        case {"anyOf": [{"description": str()} as inner, {"type": "null"}]}:
            shown.setdefault("description", inner.pop("description"))
    return shown
