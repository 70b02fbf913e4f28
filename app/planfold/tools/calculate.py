"""The `calculate` tool."""

import re
from dataclasses import replace
from typing import Any

from planfold_graphs.plan.expressions import evaluate
from planfold_graphs.tools.code import Code
from planfold_graphs.tools.tool import tool

_CARET_OR_TEXT = re.compile(r"""("[^"]*"|'[^']*')|\^""")
_EXACT_INTEGERS = 2**53


async def _calculate(expression: str) -> Any:
    """Evaluate arithmetic: + - * / // % **, round, abs, min, max, sum, len, sqrt, log."""
    code = Code.of(expression)
    source = _CARET_OR_TEXT.sub(lambda match: match[1] or "**", code.source)
    value = evaluate(Code(source, code.values))
    if not isinstance(value, float) or abs(value) >= _EXACT_INTEGERS:
        return value
    # The last digits of a float are noise: 0.1 + 0.2 is 0.3.
    value = value if value.is_integer() else float(f"{value:.15g}")
    return int(value) if value.is_integer() else value


calculate = replace(tool(_calculate, name="calculate"), code_argument="expression")
