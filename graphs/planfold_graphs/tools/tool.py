"""A tool as the engine sees it, and the `@tool` decorator that makes one."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from types import MethodType
from typing import Any, Literal, TypedDict, Unpack, overload

from pydantic import PydanticUserError

from planfold_graphs.basics.coercion import coerce
from planfold_graphs.basics.schemas import Schema, mismatches, suggest
from planfold_graphs.basics.values import several
from planfold_graphs.errors import ConfigError
from planfold_graphs.tools.context import ToolContext as ToolContext
from planfold_graphs.tools.describing import check_describer
from planfold_graphs.tools.functions import FunctionCall
from planfold_graphs.tools.functions import bad_arguments as bad_arguments
from planfold_graphs.tools.injection import langchain_classes
from planfold_graphs.tools.variants import with_fields

Args = dict[str, Any]
Effect = Literal["read", "write", "undeclared"]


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
    # Whether outsiders write what it returns.
    untrusted: bool = False
    # Whether a call with an untrusted argument asks a person, although it is no write.
    keeps_its_input: bool = False
    # Whether its result is an `Artifact`, which the run then lists.
    makes_artifact: bool = False
    # Gives a sentence about a call, for the person who is asked.
    describe: Callable[..., Any] | None = None
    # The shape of the result, where it is known. It lets a planner refer to the right fields.
    returns: Schema | None = None
    # Where it is not declared, the shape that earlier results had. It is shown, and not checked.
    seen_returns: Schema | None = None
    # The argument that is source code. `run` gets it as `Code`.
    code_argument: str | None = None
    # Facts that a model needs to use the tool and that change over time, such as table names.
    briefing: Callable[[], Awaitable[str]] | None = None
    # How to use this tool and the others that have the same guide. A model is shown it once.
    guide: str = ""
    # Reads a result that a plan takes for a list, where a list does not always look like one.
    as_list: Callable[[Any], Any] | None = None
    function: Callable[..., Any] | None = None
    # By owner: the threads of calls that were given up.
    stuck: dict[str | None, set[Any]] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        parameters, choice = with_fields(self.parameters)
        object.__setattr__(self, "parameters", parameters)
        if choice not in self.description:
            object.__setattr__(self, "description", f"{self.description} {choice}".lstrip())

    @property
    def repeatable(self) -> bool:
        return self.effect == "read" or self.idempotent

    def defaults(self, args: Args) -> Args:
        """What the arguments that `args` leaves out come to."""
        fields = self.parameters.get("properties", {}).items()
        left_out = ((n, one) for n, one in fields if n not in args and isinstance(one, dict))
        return {name: one["default"] for name, one in left_out if "default" in one}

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

    @property
    def is_unbound(self) -> bool:
        """Whether it is a method that has no object yet."""
        run = self.run
        is_method = isinstance(run, FunctionCall) and run.signature.receiver
        return bool(is_method) and not inspect.ismethod(self.function)

    def __get__(self, instance: Any, owner: type | None = None) -> "Tool":
        """A tool that is a method is bound as one."""
        if not (isinstance(self.run, FunctionCall) and self.is_unbound):
            return self
        if (receiver := owner if self.run.signature.receiver == "cls" else instance) is None:
            return self
        method = MethodType(self.run.function, receiver)
        return replace(self, run=replace(self.run, function=method), function=method)


class _Declaration(TypedDict, total=False):
    name: str | None
    writes: bool
    idempotent: bool
    key: Sequence[str]
    untrusted: bool
    describe: Callable[..., Any] | None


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
    untrusted: bool = False,
    describe: Callable[..., Any] | None = None,
) -> Tool | Callable[[Any], Tool]:
    """Declare a function or a LangChain tool as read-only or, with `writes=True`, as a write.

    A read-only tool may be retried, merged and started early. A write waits for approval, and
    is never repeated unless it is `idempotent`. A later call that agrees with a write on the
    arguments that `key` names may be the same write, and is put to a person. `describe` takes
    a call's arguments, and gives the sentence that such a person reads beside them.

    `untrusted` says that outsiders write what the tool returns, so that no write takes an argument
    from it unasked.
    """
    declared: Any = {"idempotent": idempotent, "untrusted": untrusted, "describe": describe}
    if source is None:
        return partial(tool, name=name, writes=writes, key=key, **declared)
    made, key = as_tool(source, name), tuple(several(key))
    if key and not writes:
        raise ConfigError(f"{made.name} has a `key`, which is for writes. Add writes=True.")
    known = made.parameters.get("properties", {})
    for unknown in (argument for argument in key if argument not in known):
        message = f"The `key` of {made.name} names {unknown}, which is not one of its arguments."
        raise ConfigError(message + suggest(str(unknown), known))
    if describe is not None:
        check_describer(describe, made.name, known)
    declared["untrusted"] = untrusted or made.untrusted
    return replace(made, effect="write" if writes else "read", key=key, **declared)


def is_tool(value: Any) -> bool:
    """Whether `value` is a planfold or LangChain tool object."""
    is_langchains = not isinstance(value, type) and "BaseTool" in langchain_classes(value)
    return isinstance(value, Tool) or is_langchains


def as_tool(source: Any, name: str | None = None) -> Tool:
    """Any supported kind of tool. One that `tool` did not declare stays undeclared."""
    if isinstance(source, Tool):
        return replace(source, name=name or source.name)
    if isinstance(source, classmethod | staticmethod):
        source = source.__func__
    if not (is_tool(source) or callable(source)):
        raise ConfigError(f"{source!r} is not a tool. Give a function or a LangChain tool.")
    name = name or _own_name(source)
    try:
        return _from_langchain(source, name) if is_tool(source) else _from_function(source, name)
    except (PydanticUserError, NameError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise ConfigError(f"The parameters of {name} cannot be given as JSON: {reason}") from error


def _own_name(source: Any) -> str:
    name: str = source.name if is_tool(source) else getattr(source, "__name__", "")
    if not name and isinstance(source, partial):
        return _own_name(source.func)
    if not name or name == "<lambda>":
        raise ConfigError(f"{source!r} has no name. Wrap it as tool(function, name='...').")
    return name


def _from_function(function: Callable[..., Any], name: str) -> Tool:
    call = FunctionCall.of(function, name)
    own = None if function.__doc__ == partial.__doc__ else inspect.getdoc(function)
    return Tool(
        name=name,
        description=own or inspect.getdoc(call.signature.innermost) or "",
        parameters=call.parameters(),
        returns=call.returns(),
        run=call,
        effect="undeclared",
        function=function,
    )


def _from_langchain(source: Any, name: str) -> Tool:
    # LangChain takes long to import, and whoever has such a tool has done so.
    from planfold_graphs.tools.langchain_tools import LangChainCall

    call = LangChainCall(source, name)
    return Tool(
        name=name,
        description=source.description,
        parameters=call.parameters(),
        run=call,
        effect="undeclared",
    )
