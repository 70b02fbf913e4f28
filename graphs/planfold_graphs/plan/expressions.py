"""Arithmetic and conditions, evaluated over a short list of syntax and never through `eval`."""

import ast
import math
import operator
import re
from collections.abc import Callable
from typing import Any

from planfold_graphs.basics.schemas import suggest
from planfold_graphs.basics.values import preview
from planfold_graphs.errors import ToolError
from planfold_graphs.tools.code import Code

_MAX_SOURCE = 10_000
_MAX_BITS = 4096
_NUMERIC = re.compile(r"\s*[-+]?(\d{1,300}\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_CONSTANTS = {"true": True, "false": False, "null": None, "pi": math.pi, "e": math.e}


def evaluate(code: Code) -> Any:
    """The value of an expression. Raises `ToolError` with the reason if it has none."""
    tree, variables = parse(code)
    try:
        return _value(tree, {**_CONSTANTS, **variables})
    except (ArithmeticError, ValueError, TypeError, RecursionError) as error:
        reason = "the result is too large" if isinstance(error, OverflowError) else error
        raise _refusal(code, reason) from None


def holds(code: Code) -> bool:
    return _truth(evaluate(code))


def parse(code: Code) -> tuple[ast.expr, dict[str, Any]]:
    """The expression and its variables. Raises `ToolError` for anything outside the language."""
    if len(code.source) > _MAX_SOURCE:
        raise _refusal(code, f"it is longer than {_MAX_SOURCE} characters")
    try:
        module, variables = code.parse_python()
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise _refusal(code, "it is not a well-formed expression") from None
    match module.body:
        case [ast.Expr(value=ast.Tuple())]:
            raise _refusal(code, "it has a stray comma; write 1000, not 1,000")
        case [ast.Expr(value=tree)]:
            pass
        case _:
            raise _refusal(code, "it must be one expression; compare with ==")
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id not in (known := {*variables, *_WORDS}):
            hint = (
                suggest(node.id, known - {*variables}) or " Quote text, and write results as ${id}."
            )
            raise _refusal(code, f"{node.id} is not known.{hint}".removesuffix("."))
        if type(node) not in _SYNTAX:
            raise _refusal(code, f"{type(node).__name__} syntax is not allowed")
    return tree, variables


def number(value: Any) -> int | float:
    if isinstance(value, str) and _NUMERIC.fullmatch(value):
        value = float(value) if re.search("[.eE]", value) else int(value)
    if not isinstance(value, int | float):
        raise TypeError(f"{preview(value, 80)} is not a number")
    if value.bit_length() > _MAX_BITS if isinstance(value, int) else not math.isfinite(value):
        raise OverflowError
    return value


def _refusal(code: Code, reason: object) -> ToolError:
    return ToolError(f"Cannot evaluate {preview(code, 200)}: {reason}.", code="bad_expression")


def _value(node: ast.expr, names: dict[str, Any]) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.Name(id=name) if name in names:
            return names[name]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item, names) for item in items]
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return not _truth(_value(operand, names))
        case ast.UnaryOp(op=sign, operand=operand):
            return number(_value(operand, names)) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left=left, op=op, right=right):
            a, b = number(_value(left, names)), number(_value(right, names))
            return number(_ARITHMETIC[type(op)](a, b))
        case ast.BoolOp(op=op, values=values):
            combine = all if isinstance(op, ast.And) else any
            return combine(_truth(_value(value, names)) for value in values)
        case ast.Compare(left=left, ops=ops, comparators=others):
            sides = [_value(side, names) for side in (left, *others)]
            return all(map(_compare, ops, sides, sides[1:]))
        case ast.Call(func=ast.Name(id=name), args=args) if name in _FUNCTIONS:
            return _FUNCTIONS[name](*(_value(arg, names) for arg in args))
    raise ValueError(f"{ast.unparse(node)} has no value")


def _truth(value: Any) -> bool:
    # An llm step answers a yes-or-no question in words.
    if isinstance(value, str):
        return value.strip(" .\n").lower() not in ("", "false", "no")
    return bool(value)


def _compare(op: ast.cmpop, left: Any, right: Any) -> bool:
    if not isinstance(op, ast.In | ast.NotIn) and isinstance(left, str) != isinstance(right, str):
        left, right = (
            number(side) if isinstance(side, str) and _NUMERIC.fullmatch(side) else side
            for side in (left, right)
        )
    return bool(_COMPARISONS[type(op)](left, right))


def _power(base: float, exponent: float) -> Any:
    if abs(base) > 1 and exponent * math.log2(abs(base)) > _MAX_BITS:
        raise OverflowError
    if isinstance(result := base**exponent, complex):
        raise ValueError("the result is not a real number")
    return result


def _round(value: float, digits: float = 0) -> float:
    if abs(digits) > 300:
        raise OverflowError
    return round(value, int(digits))


def _of_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: number(function(*map(number, args)))


def _of_list(function: Callable[[list[Any]], Any]) -> Callable[..., Any]:
    def apply(*args: Any) -> Any:
        items = args[0] if len(args) == 1 and isinstance(args[0], list) else args
        return number(function([number(item) for item in items]))

    return apply


_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, whole: item in whole,
    ast.NotIn: lambda item, whole: item not in whole,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "len": len,
    "abs": _of_numbers(abs),
    "round": _of_numbers(_round),
    "pow": _of_numbers(_power),
    **{function.__name__: _of_list(function) for function in (min, max, sum)},
    **{
        name: _of_numbers(getattr(math, name))
        for name in ("sqrt", "floor", "ceil", "exp", "log", "log10", "sin", "cos", "tan")
    },
}
_WORDS = {*_CONSTANTS, *_FUNCTIONS}
_SYNTAX = {
    *(ast.Constant, ast.Name, ast.Load, ast.List, ast.Tuple, ast.Call, ast.Compare, ast.BinOp),
    *(ast.UnaryOp, ast.Not, ast.USub, ast.UAdd, ast.BoolOp, ast.And, ast.Or),
    *_ARITHMETIC,
    *_COMPARISONS,
}
