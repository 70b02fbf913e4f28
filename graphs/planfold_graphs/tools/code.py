"""Arguments that are code. A reference in one is bound as a value, never pasted in as source."""

import ast
import re
from typing import Any, Self

from planfold_graphs.basics.values import to_text

_PLACEHOLDER = re.compile(r"(__ref\d+__)")


class Code(str):
    """Source code and the values that it refers to.

    In `source` each reference is a placeholder, an identifier such as `__ref0__` that `values`
    maps to its value. The string itself shows the values in place, and is only for reading.
    """

    source: str
    values: dict[str, Any]

    def __new__(cls, source: str, values: dict[str, Any] | None = None) -> Self:
        values = values or {}
        shown = _PLACEHOLDER.sub(lambda m: _show(values.get(m[0], m[0])), source)
        code = super().__new__(cls, shown)
        code.source, code.values = source, values
        return code

    @classmethod
    def of(cls, text: str) -> "Code":
        """`text` as code; a plain string has no values."""
        return text if isinstance(text, Code) else cls(text)

    def fill(self, literal: str) -> str:
        """The text of a quoted literal from `source`, with its placeholders filled in."""
        return _PLACEHOLDER.sub(lambda m: to_text(self.values.get(m[0], m[0])), literal)

    def parse_python(self) -> tuple[ast.Module, dict[str, Any]]:
        """The syntax tree, and the variables that it needs. Raises `SyntaxError`."""
        binder = _BindQuoted(self)
        tree = binder.visit(ast.parse(self.source.strip()))
        return ast.fix_missing_locations(tree), binder.variables


def placeholder(number: int) -> str:
    return f"__ref{number}__"


def _show(value: Any) -> str:
    negative = isinstance(value, int | float) and value < 0
    return f"({value})" if negative else to_text(value)


class _BindQuoted(ast.NodeTransformer):
    """Replaces each string literal that holds a placeholder by a variable with the filled text."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self.variables = dict(code.values)

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if not isinstance(node.value, str) or (text := self.code.fill(node.value)) == node.value:
            return node
        name = placeholder(len(self.variables))
        self.variables[name] = text
        return ast.Name(name, ast.Load())

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        self.generic_visit(node)
        node.values = [
            ast.FormattedValue(part, -1, None) if isinstance(part, ast.Name) else part
            for part in node.values
        ]
        return node
