"""Calling a LangChain tool with a model's arguments."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_function
from pydantic import BaseModel, create_model

from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.basics.schemas import Schema
from planfold_graphs.errors import ToolError
from planfold_graphs.tools.context import ToolContext
from planfold_graphs.tools.conversion import drained
from planfold_graphs.tools.functions import presentable, validated
from planfold_graphs.tools.injection import runnable_config, supplier
from planfold_graphs.tools.signatures import read_signature


class LangChainCall:
    """A tool's `run`. What is supplied goes past LangChain's validation, and its traces."""

    def __init__(self, source: BaseTool, name: str) -> None:
        self._name = name
        # A tool has its code in fields, or in methods.
        code = [n for n in ("func", "coroutine") if getattr(source, n, None)] or [
            n for n in ("_run", "_arun") if getattr(type(source), n) is not getattr(BaseTool, n)
        ]
        self._is_blocking = {"coroutine", "_arun"}.isdisjoint(code)
        self._code = {n: read for n in code if (read := _signature(getattr(source, n)))}
        self._supplied = {n: s for read in self._code.values() for n, s in read.supplied.items()}
        self._bound = {name for read in self._code.values() for name in read.bound}
        schema: Any = source.args_schema or (source.get_input_schema() if "_run" in code else None)
        self._model = schema if isinstance(schema, type) and issubclass(schema, BaseModel) else None
        for field, info in self._model.model_fields.items() if self._model else ():
            default = inspect.Parameter.empty if info.is_required() else info.get_default()
            kind, annotation = inspect.Parameter.KEYWORD_ONLY, info.rebuild_annotation()
            if supply := supplier(
                inspect.Parameter(field, kind, default=default, annotation=annotation)
            ):
                self._supplied.setdefault(field, supply)
        # A handled error would come back as the result, and a refused write would pass for made.
        changes: dict[str, Any] = {"handle_tool_error": False, "handle_validation_error": False}
        if self._model and (hidden := [*self._supplied, *self._bound]):
            loose: dict[str, Any] = dict.fromkeys(hidden, (Any, None))
            self._model = changes["args_schema"] = create_model(
                self._model.__name__, __base__=self._model, **loose
            )
        self._tool = source.model_copy(update=changes)

    def parameters(self) -> Schema:
        schema = self._tool.args_schema
        if not isinstance(schema, dict):
            schema = convert_to_openai_function(self._tool).get("parameters") or {}
        shown: Schema = {"type": "object", **presentable(schema)}
        for name in (*self._supplied, *self._bound):
            shown.get("properties", {}).pop(name, None)
            if name in shown.get("required", ()):
                shown["required"].remove(name)
        return shown

    async def __call__(self, args: dict[str, Any], context: ToolContext) -> Any:
        validated(self._name, self._model, args, {*self._supplied, *self._bound})
        tool, config = self._tool, runnable_config(context)
        if self._supplied or self._bound:
            values = {name: supply(context) for name, supply in self._supplied.items()}
            tool = tool.model_copy(
                update={n: _given(getattr(tool, n), values, self._bound) for n in self._code}
            )
            # LangChain looks for some of them in the input.
            args = args | dict.fromkeys(values if tool.args_schema else ())
        try:
            if self._is_blocking:
                result = await in_thread(lambda: drained(tool.invoke(args, config)))
            else:
                result = await tool.ainvoke(args, config)
        except ToolException as error:
            raise ToolError(str(error)) from error
        if isinstance(result, ToolMessage) and result.status == "error":
            raise ToolError(str(result.text))
        return result.content if isinstance(result, ToolMessage) else result


def _signature(function: Callable[..., Any]) -> Any:
    try:
        inspect.signature(function)
    except ValueError:  # a built-in, such as `print`
        return None
    return read_signature(function, is_described=True)


def _given(function: Any, values: dict[str, Any], bound: set[str]) -> Callable[..., Any]:
    """`function` with `values` for whatever LangChain passes under their names."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        passed = {name: value for name, value in kwargs.items() if name not in bound}
        return partial(function, *args, **passed)(**values)

    return call
