"""A tool as the engine sees it, and the `@tool` decorator that makes one."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, TypedDict, Unpack, get_type_hints, overload

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError
from pydantic import create_model as create_pydantic_model
from pydantic.fields import FieldInfo

from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.basics.schemas import Schema, coerce, mismatches, suggest
from planfold_graphs.basics.values import several
from planfold_graphs.errors import ConfigError, ToolError
from planfold_graphs.tools.code import Code

Args = dict[str, Any]
Effect = Literal["read", "write", "undeclared"]


@dataclass(frozen=True, kw_only=True)
class ToolContext:
    """Give a tool a parameter of this type to learn about the call. Models never see it."""

    run_id: str = ""
    step_id: str = ""
    owner: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    # The same on every attempt at one call, after a crash too.
    idempotency_key: str = ""


@dataclass(frozen=True, kw_only=True)
class Tool:
    name: str
    description: str
    parameters: Schema
    run: Callable[[Args, ToolContext], Awaitable[Any]]
    effect: Effect
    idempotent: bool = False
    # The arguments that say what a write is about. Two calls that agree on them may be one write.
    key: Sequence[str] = ()
    # The shape of the result, where it is known. It lets a planner refer to the right fields.
    returns: Schema | None = None
    # Where it is not declared, the shape that earlier results had. It is shown, and not checked.
    seen_returns: Schema | None = None
    # The argument that is source code. `run` gets it as `Code`.
    code_argument: str | None = None
    # Facts that a model needs to use the tool and that change over time, such as table names.
    briefing: Callable[[], Awaitable[str]] | None = None
    function: Callable[..., Any] | None = None

    @property
    def repeatable(self) -> bool:
        return self.effect == "read" or self.idempotent

    def checked(self, args: Args) -> Args:
        """`args` as the tool takes them. Raises `ToolError` if they miss its schema."""
        fitted: Args = coerce(args, self.parameters, self.parameters)
        if problems := mismatches(fitted, self.parameters):
            raise bad_arguments(self.name, problems)
        return fitted

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the decorated function directly, as its own tests would."""
        if self.function is None:
            raise TypeError(f"{self.name} is not a Python function; run it as a step of a plan.")
        return self.function(*args, **kwargs)


def bad_arguments(name: str, problems: list[str]) -> ToolError:
    return ToolError(f"Bad arguments for {name}: {'; '.join(problems)}", code="bad_arguments")


class _Declaration(TypedDict, total=False):
    name: str | None
    writes: bool
    idempotent: bool
    key: Sequence[str]


@overload
def tool(source: Any, /, **declared: Unpack[_Declaration]) -> Tool: ...
@overload
def tool(**declared: Unpack[_Declaration]) -> Callable[[Any], Tool]: ...
def tool(
    source: Any = None,
    /,
    *,
    name: str | None = None,
    writes: bool = False,
    idempotent: bool = False,
    key: Sequence[str] = (),
) -> Tool | Callable[[Any], Tool]:
    """Declare a function or a LangChain tool as read-only or, with `writes=True`, as a write.

    A read-only tool may be retried, merged and started early. A write waits for approval, and
    is never repeated unless it is `idempotent`. A later call that agrees with a write on the
    arguments that `key` names may be the same write, and is put to a person.
    """
    if source is None:
        return partial(tool, name=name, writes=writes, idempotent=idempotent, key=key)
    made, key = as_tool(source, name), tuple(several(key))
    if key and not writes:
        raise ConfigError(f"{made.name} has a `key`, which is for writes. Add writes=True.")
    known = made.parameters.get("properties", {})
    for unknown in (argument for argument in key if argument not in known):
        message = f"The `key` of {made.name} names {unknown}, which is not one of its arguments."
        raise ConfigError(message + suggest(str(unknown), known))
    return replace(made, effect="write" if writes else "read", idempotent=idempotent, key=key)


def is_tool(value: Any) -> bool:
    """Whether `value` is a planfold or LangChain tool object."""
    return isinstance(value, Tool) or any(
        base.__name__ == "BaseTool" and base.__module__.startswith("langchain_core")
        for base in type(value).__mro__
    )


def as_tool(source: Any, name: str | None = None) -> Tool:
    """Any supported kind of tool. One that `tool` did not declare stays undeclared."""
    if isinstance(source, Tool):
        return replace(source, name=name or source.name)
    if is_tool(source):
        return _from_langchain(source, name or source.name)
    if not callable(source):
        raise ConfigError(f"{source!r} is not a tool. Give a function or a LangChain tool.")
    name = name or getattr(source, "__name__", "")
    if not name or name == "<lambda>":
        raise ConfigError(f"{source!r} has no name. Wrap it as tool(function, name='...').")
    try:
        return _from_function(source, name)
    except (PydanticUserError, NameError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise ConfigError(f"The parameters of {name} cannot be given as JSON: {reason}") from error


def _from_function(function: Callable[..., Any], name: str) -> Tool:
    plain = function.func if isinstance(function, partial) else function
    hints = get_type_hints(plain if inspect.isroutine(plain) else plain.__call__, None, None, True)  # type: ignore[operator]
    signature = inspect.signature(function).parameters
    named = [p for p in signature.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.values())
    contexts = [p.name for p in named if hints.get(p.name) in (ToolContext, ToolContext | None)]
    # Aliases let parameters have names that pydantic keeps for itself, such as `schema`.
    fields: dict[str, Any] = {
        f"field_{p.name}": _field(p, hints.get(p.name, Any))
        for p in named
        if p.name not in contexts
    }
    config = ConfigDict(
        extra="allow" if takes_any else "forbid",
        alias_generator=lambda field_name: field_name.removeprefix("field_"),
    )
    arguments = create_pydantic_model(name, __config__=config, **fields)

    async def run(args: Args, context: ToolContext) -> Any:
        try:
            parsed = arguments.model_validate(args)
        except ValidationError as error:
            problems = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
            raise bad_arguments(name, problems) from None
        values = {key.removeprefix("field_"): value for key, value in vars(parsed).items()}
        values |= parsed.model_extra or {}
        values |= {key: value for key, value in args.items() if isinstance(value, Code)}
        values |= dict.fromkeys(contexts, context)
        positional = [values.pop(p.name) for p in named if p.kind is p.POSITIONAL_ONLY]
        call = partial(function, *positional, **values)
        result = call() if inspect.iscoroutinefunction(function) else await in_thread(call)
        return await result if inspect.isawaitable(result) else result

    return Tool(
        name=name,
        description=inspect.getdoc(plain) or "",
        parameters=_without_titles(arguments.model_json_schema()),
        returns=_result_schema(hints.get("return", Any)),
        run=run,
        effect="undeclared",
        function=function,
    )


def _field(parameter: inspect.Parameter, annotation: Any) -> tuple[Any, Any]:
    if isinstance(parameter.default, FieldInfo):
        return annotation, parameter.default
    return annotation, Field() if parameter.default is parameter.empty else parameter.default


def _result_schema(annotation: Any) -> Schema | None:
    try:
        return _without_titles(TypeAdapter(annotation).json_schema(mode="serialization")) or None
    except PydanticUserError:
        # On Python 3.11 pydantic refuses typing.TypedDict, whose field names are still of use.
        fields = getattr(annotation, "__annotations__", None)
        return {"type": "object", "properties": {key: {} for key in fields}} if fields else None


def _from_langchain(source: Any, name: str) -> Tool:
    from langchain_core.tools import ToolException
    from langchain_core.utils.function_calling import convert_to_openai_function

    # A handled error would come back as the result, and a refused write would pass for made.
    source = source.model_copy(update={"handle_tool_error": False})

    async def run(args: Args, context: ToolContext) -> Any:
        try:
            if getattr(source, "func", None) and not getattr(source, "coroutine", None):
                return await in_thread(partial(source.invoke, args))
            return await source.ainvoke(args)
        except ToolException as error:
            raise ToolError(str(error)) from error

    parameters = convert_to_openai_function(source).get("parameters") or {"type": "object"}
    return Tool(
        name=name,
        description=source.description,
        parameters=parameters,
        run=run,
        effect="undeclared",
    )


def _without_titles(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_without_titles(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: value
        if key in ("default", "const", "enum") and "type" in schema
        else _without_titles(value)
        for key, value in schema.items()
        if not (key == "title" and isinstance(value, str))
    }
