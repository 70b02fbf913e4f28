"""Where a value stands in a step, and how the step reads with a reference there instead."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from planfold_graphs.basics.values import to_json, to_text
from planfold_graphs.plan.model import Step, ToolStep
from planfold_graphs.plan.references import escape, filter_literals
from planfold_graphs.plan.scanning import NAME, Token, replace_tokens, scan
from planfold_graphs.tools.tool import Tool

Path = tuple[str | int, ...]
Span = tuple[int, int]

# A shorter value, such as 1 or "a", stands in a text by chance as often as not.
_DISTINCT = 3
_NUMERAL = r"\d{1,300}(?:\.\d+)?(?:[eE][-+]?\d+)?"
# A minus is a sign only where no operand comes before it.
_NUMBER = rf"(?P<number>(?<![\w.])(?:(?<![)\]}}])(?<![\w)\]}}] )-)?{_NUMERAL}(?![\w.]))"
_SQL = re.compile(rf"""--.*|/\*[\s\S]*?\*/|"[^"]*"|(?P<quoted>'(?:[^']|'')*')|{_NUMBER}""")
_PYTHON = re.compile(
    rf"""#.*|(?P<quoted>(?P<mark>'''|\"\"\"|['"])(?:\\[\s\S]|[^\\])*?(?P=mark))|{_NUMBER}"""
)


@dataclass(frozen=True, kw_only=True)
class Place:
    step_id: str
    # From the step's field downwards.
    path: Path
    found: Any
    # The parts of the text that hold the value; none if it is all that stands here.
    spans: tuple[Span, ...] = ()
    # Whether it is so plainly the same thing that it needs no argument's name to say so.
    is_mention: bool = False
    # Whether it is a number in code, which must be bound as one.
    is_operand: bool = False

    @property
    def argument(self) -> str:
        return next(key for key in reversed(self.path) if isinstance(key, str))

    def __str__(self) -> str:
        field, *rest = self.path
        named = () if field == "args" else (str(field).rstrip("_"),)
        return self.step_id + path_text((*named, *rest))


def path_text(path: Path) -> str:
    """`path` as a reference spells it."""
    return "".join(
        f".{key}" if re.fullmatch(NAME, str(key)) else f"[{to_json(key)}]" for key in path
    )


def parts(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """`value` and all that is in it, each with its path."""
    yield path, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from parts(item, (*path, key))


def places_of(value: Any, step: Step, tools: Mapping[str, Tool]) -> Iterator[Place]:
    """Each place among the step's own fields that is `value`, or whose text or code holds it."""
    for field in step.templates:
        for path, found in parts(getattr(step, field), (field,)):
            if path == ("args",) or (len(path) == 1 and found is None):
                continue
            if field not in ("if_", "until") and _is_same(escape(value), found):
                yield Place(step_id=step.id, path=path, found=found)
            elif isinstance(found, str) and type(value) in (str, int, float) and value != "":
                words, operands = _spans(to_text(escape(value)), found, _lexer(step, path, tools))
                if spans := tuple(sorted([*words, *operands])):
                    yield Place(
                        step_id=step.id,
                        path=path,
                        found=found,
                        spans=spans,
                        is_mention=not operands and len(to_text(value)) >= _DISTINCT,
                        is_operand=bool(operands),
                    )


def with_reference(step: Step, place: Place, reference: str) -> Step:
    text = place.found if place.spans else reference
    for start, end in reversed(place.spans):
        text = text[:start] + reference + text[end:]
    field, *path = place.path
    return step.model_copy(update={str(field): _put(getattr(step, str(field)), path, text)})


def mentions(text: str, value: Any) -> bool:
    return bool(_word(to_text(value)).search(text))


def as_number(value: Any) -> int | float | None:
    if isinstance(value, str) and re.fullmatch(rf"-?(?!0\d){_NUMERAL}", value):
        return int(value) if value.lstrip("-").isdigit() else float(value)
    return value if type(value) in (int, float) else None


def _is_same(value: Any, found: Any) -> bool:
    """Nobody can tell from a goal whether the plan has 4471 or "4471". True is not 1, though."""
    if isinstance(value, str) != isinstance(found, str):
        return as_number(value) is not None and as_number(value) == as_number(found)
    return bool(value == found) and isinstance(value, bool) == isinstance(found, bool)


def _lexer(step: Step, path: Path, tools: Mapping[str, Tool]) -> re.Pattern[str] | None:
    """What finds the literals here, if this is code."""
    if not isinstance(step, ToolStep):
        return _PYTHON if path[0] in ("if_", "until") else None
    if step.tool in tools and path == ("args", tools[step.tool].code_argument):
        return _SQL if step.tool == "sql" else _PYTHON
    return None


def _spans(wanted: str, text: str, lexer: re.Pattern[str] | None) -> tuple[list[Span], list[Span]]:
    """Where `wanted` stands as words, and where as an operand. A name in code is never a value."""
    words, operands = _spans_in_filters(wanted, text)
    text = replace_tokens(text, _masked)
    if lexer is None:
        return [*words, *(match.span() for match in _word(wanted).finditer(text))], operands
    for token in lexer.finditer(text):
        if token["quoted"]:
            quote = token[0][0]
            spelt = (
                wanted.replace(quote, quote * 2)
                if lexer is _SQL
                else wanted.replace("\\", "\\\\").replace(quote, f"\\{quote}")
            )
            inside = _word(spelt).finditer(text, token.start() + 1, token.end() - 1)
            words += [match.span() for match in inside]
        elif token["number"] and as_number(wanted) is not None:
            operands += [token.span()] if as_number(token[0]) == as_number(wanted) else []
    return words, operands


def _masked(token: Token) -> str:
    return "{" + "\0" * (len(token.text) - 2) + "}" if token.is_reference else token.text


def _spans_in_filters(wanted: str, text: str) -> tuple[list[Span], list[Span]]:
    words: list[Span] = []
    operands: list[Span] = []
    for start, end, value in (found for token in scan(text) for found in filter_literals(token)):
        if (quote := text[start]) in "'\"":
            spelt = wanted.replace(quote, f"\\{quote}")
            words += [match.span() for match in _word(spelt).finditer(text, start + 1, end - 1)]
        elif _is_same(wanted, value):
            (words if isinstance(value, str) else operands).append((start, end))
    return words, operands


def _word(text: str) -> re.Pattern[str]:
    """`text`, but not as part of a longer word, or of a number, date or time."""
    before = r"(?<!\w)" if re.match(r"\w", text) else ""
    after = r"(?!\w)" if re.match(r"\w", text[-1:]) else ""
    before += r"(?<!\d[-.,:/])" if text[:1].isdigit() else ""
    after += r"(?![-.,:/]\d)" if text[-1:].isdigit() else ""
    return re.compile(before + re.escape(text) + after)


def _put(whole: Any, path: list[str | int], value: Any) -> Any:
    if not path:
        return value
    changed = whole.copy()
    changed[path[0]] = _put(whole[path[0]], path[1:], value)
    return changed
