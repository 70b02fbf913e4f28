"""Parameters that planfold fills in, and no model sees: its own, and LangChain's."""

from collections.abc import Callable
from inspect import Parameter
from typing import Any, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from planfold_graphs.errors import ToolError
from planfold_graphs.tools.annotations import for_pydantic, members
from planfold_graphs.tools.context import ToolContext

Supplier = Callable[[ToolContext], Any]


def langchain_classes(value: Any) -> set[str]:
    """The names of LangChain's classes that a class or an object is of. Nothing is imported."""
    kind = get_origin(value) or value
    bases = (kind if isinstance(kind, type) else type(kind)).__mro__
    return {base.__name__ for base in bases if base.__module__.startswith(("langch", "langgr"))}


def supplier(parameter: Parameter) -> Supplier | None:
    """What gives this parameter its value, unless a model does. Raises `ValueError`."""
    for member in members(parameter.annotation):
        classes = langchain_classes(member)
        if member is ToolContext:
            return lambda context: context
        if "ToolRuntime" in classes:
            return lambda context: _runtime(member, context)
        if "RunnableConfig" in classes:
            return runnable_config
        if "InjectedToolCallId" in classes:
            return lambda context: context.idempotency_key
        if "InjectedStore" in classes and parameter.default is parameter.empty:
            raise ValueError(f"{parameter.name} is a LangGraph store, and planfold has none")
        if "InjectedStore" in classes:
            return lambda _: parameter.default
        if "InjectedState" in classes and not getattr(member, "field", None):
            return _state
        if "InjectedToolArg" in classes:
            name = getattr(member, "field", None) or parameter.name
            return lambda context: _from_metadata(name, parameter.default, context)
    return None


def runnable_config(context: ToolContext) -> Any:
    return {"configurable": dict(context.metadata)}


def _state(context: ToolContext) -> dict[str, Any]:
    return {"messages": [], **context.metadata}


def _from_metadata(name: str, default: Any, context: ToolContext) -> Any:
    if (value := context.metadata.get(name, default)) is Parameter.empty:
        raise ToolError(f"The tool takes {name} from the request's metadata, which lacks it.")
    return value


def _runtime(annotation: Any, context: ToolContext) -> Any:
    """Its `context` is the request's metadata, in the type that `ToolRuntime[...]` names."""
    wanted = next(iter(get_args(annotation)), None)
    given: Any = context if wanted is ToolContext else dict(context.metadata)
    if isinstance(wanted, type) and wanted not in (ToolContext, type(None)):
        try:
            given = TypeAdapter(for_pydantic(wanted)).validate_python(given)
        except ValidationError as error:
            fields = ", ".join(".".join(map(str, one["loc"])) for one in error.errors())
            message = f"The request's metadata lacks a fitting {fields}, for {wanted.__name__}."
            raise ToolError(message) from None
    return (get_origin(annotation) or annotation)(
        state=_state(context),
        context=given,
        config=runnable_config(context),
        stream_writer=lambda _: None,
        tool_call_id=context.idempotency_key,
        store=None,
    )
