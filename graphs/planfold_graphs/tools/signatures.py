"""The one reading of a callable: which parameters are a model's, which planfold's, which bound."""

import inspect
import os
import re
import sys
import typing
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from inspect import Parameter
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import SecretStr

from planfold_graphs.basics.credentials import credentials_in, is_plainly_secret
from planfold_graphs.basics.redaction import register
from planfold_graphs.tools.annotations import evaluated
from planfold_graphs.tools.injection import Supplier, supplier

# The default of a keyword that is not passed unless a model gives it.
LEFT_OUT: Any = object()
_PRIVATE_URL = re.compile(r"[\w+]+://\S*(@|\?|hook)")
_SURE_NAME = re.compile(r"key$|pass(word|wd|phrase)$|.secret$", re.IGNORECASE)
_LIKE_A_KEY = re.compile(r"(?=.*\d)(?!0x)\S{16}")


@dataclass
class Signature:
    # The function inside any partials and wrappers.
    innermost: Any
    # The parameters that a model gives, with their annotations evaluated.
    open: list[Parameter] = field(default_factory=list)
    supplied: dict[str, Supplier] = field(default_factory=dict)
    # What `functools.partial` has set, which no model may see or set again.
    bound: set[str] = field(default_factory=set)
    positional: list[str] = field(default_factory=list)
    takes_any: bool = False
    # `self` or `cls`, of a method that is not bound yet.
    receiver: str | None = None
    returns: Any = Any


def read_signature(function: Callable[..., Any], *, is_described: bool = False) -> Signature:
    """Raises `ValueError`. Where a schema `is_described` apart, an unknown type does no harm."""
    layers = list(_layers(function))
    read = Signature(layers[-1])
    for layer in (layer for layer in layers if isinstance(layer, partial)):
        bound = dict(zip(_signature(layer.func).parameters, layer.args, strict=False))
        read.bound |= {*bound, *layer.keywords}
        register(_secrets("", bound | layer.keywords))
    signature, namespace = _signature(function), _namespace(read.innermost)
    parameters = [p for p in signature.parameters.values() if p.name not in read.bound]
    scope = getattr(read.innermost, "__qualname__", "").rpartition(".")[0]
    is_in_class = scope and not scope.endswith("<locals>")
    if is_in_class and parameters and parameters[0].name in ("self", "cls"):
        is_bound = any(map(inspect.ismethod, layers))
        read.receiver = None if is_bound else parameters.pop(0).name
    for parameter in parameters:
        if parameter.kind is not parameter.VAR_POSITIONAL:
            _add(read, _with_type(parameter, namespace, is_described))
    if signature.return_annotation is not signature.empty:
        with suppress(Exception):  # the result is then only not known beforehand
            read.returns = evaluated(signature.return_annotation, namespace, may_import=False)
    return read


def _add(read: Signature, parameter: Parameter) -> None:
    if parameter.kind is parameter.POSITIONAL_ONLY:
        read.positional.append(parameter.name)
    if parameter.kind is not parameter.VAR_KEYWORD:
        if supply := supplier(parameter):
            read.supplied[parameter.name] = supply
        else:
            register(_secret_defaults(parameter))
            read.open.append(parameter)
    elif getattr(get_origin(parameter.annotation), "_name", None) == "Unpack":
        [fields] = get_args(parameter.annotation)
        for name, hint in get_type_hints(fields, include_extras=True).items():
            marker = get_origin(hint)
            is_marked = marker in (typing.Required, typing.NotRequired)
            is_required = (
                marker is typing.Required if is_marked else name in fields.__required_keys__
            )
            default = Parameter.empty if is_required else LEFT_OUT
            kind = get_args(hint)[0] if is_marked else hint
            if name not in read.bound:
                _add(
                    read, Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind)
                )
    else:
        read.takes_any = True


def _with_type(parameter: Parameter, namespace: dict[str, Any], may_be_any: bool) -> Parameter:
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
    try:
        return parameter.replace(annotation=evaluated(annotation, namespace, may_import=True))
    except (NameError, AttributeError, TypeError, SyntaxError) as error:
        if may_be_any or parameter.kind is parameter.VAR_KEYWORD:
            return parameter.replace(annotation=Any)
        advice = "Define or import it at the top level of the module."
        raise ValueError(f"the type of {parameter.name} is unknown ({error}). {advice}") from None


def _layers(function: Any) -> Iterator[Any]:
    while function is not None:
        yield function
        if isinstance(function, partial):
            function = function.func
        elif inspect.ismethod(function):
            function = function.__func__
        else:
            function = getattr(function, "__wrapped__", None)


def _signature(function: Any) -> inspect.Signature:
    """`update_wrapper` on a partial would make `inspect` forget what is bound."""
    inner = inspect.unwrap(
        function,
        stop=lambda f: isinstance(f, partial) or inspect.ismethod(f) or hasattr(f, "__signature__"),
    )
    is_partial = isinstance(inner, partial)
    return inspect.signature(partial(inner.func, *inner.args) if is_partial else inner)


def _namespace(function: Any) -> dict[str, Any]:
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    return getattr(function, "__globals__", None) or getattr(module, "__dict__", {})


def _secret_defaults(parameter: Parameter) -> Iterator[str]:
    """A model may set these, so `token="bitcoin-cash"` or `auth="oauth2"` is most likely data."""
    is_sure = not isinstance(parameter.default, str) or _SURE_NAME.search(parameter.name)
    for found in _secrets(parameter.name, parameter.default):
        if is_sure or _LIKE_A_KEY.match(found) or found in os.environ.values():
            yield found


def _secrets(name: str, value: Any, levels: int = 2) -> Iterator[str]:
    """Only what is plainly one, since a bound id or file name must go on showing in results."""
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, dict) and levels:
        for key, item in value.items():
            yield from _secrets(str(key), item, levels - 1)
    elif isinstance(value, str) and (is_plainly_secret(name, value) or _PRIVATE_URL.match(value)):
        yield from credentials_in(name, value)
