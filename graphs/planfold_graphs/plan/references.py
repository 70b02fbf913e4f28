"""References such as `${s1.rows[0].name}`: finding, renaming and resolving them."""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from planfold_graphs.basics.fences import unfenced
from planfold_graphs.basics.limits import ARGUMENT_BYTES, MB
from planfold_graphs.basics.values import size_up_to, to_text
from planfold_graphs.errors import StepError
from planfold_graphs.plan.model import RESERVED, BaseStep, LoopStep, Step, walk
from planfold_graphs.plan.paths import follow, segments
from planfold_graphs.plan.scanning import NAME, Token, replace_tokens, scan
from planfold_graphs.tools.code import Code, placeholder

if TYPE_CHECKING:
    from planfold_graphs.plan.filters.syntax import Filter

Values = Mapping[str, Any]

_BARE = re.compile(
    rf"\$\$?\{{[^}}]{{0,200}}\}}|(?P<mark>[$#])(?P<root>{NAME})(?P<path>(?:\.\w+|\[\d+\])*)"
)
_STRAY_FILTER = re.compile(r"\[\?\s*[\w.]+\s*(?:==|!=|<|>)")


def is_reference(value: Any) -> bool:
    """Whether `value` is exactly one reference."""
    return isinstance(value, str) and _whole(value) is not None


def has_reference(value: Any) -> bool:
    return isinstance(value, str) and any(token.is_reference for token in scan(value))


def escape(value: Any) -> Any:
    """`value` with every `${` made literal."""
    return map_texts(value, lambda text: text.replace("${", "$${"))


def references(step: BaseStep) -> Iterator[tuple[str, str]]:
    """The name and the path of each reference in a step's own fields.

    A filter gives each name that it starts from, with the first field after it, or else `[]`.
    """
    return (named for text in _texts_of(step) for named in _named(scan(text)))


def names_in(template: Any) -> set[str]:
    """The names that the references in `template` begin with."""
    return {name for text in _texts(template) for name, _ in _named(scan(text))}


def reference_problems(step: Step) -> Iterator[str]:
    """What is wrong with how the step's references are written."""
    return (problem for text in _texts_of(step) for problem in text_problems(text))


def text_problems(text: str) -> Iterator[str]:
    return _problems(text, scan(text))


def filter_literals(token: Token) -> Iterator[tuple[int, int, Any]]:
    """The start, the end and the value of each literal in a reference."""
    if token.kind == "filter":
        parsed = _filter(token)
        found = [(word.start, word.end, word.value) for word in parsed.literals]
        found += [literal for inner in parsed.inner for literal in filter_literals(inner)]
        yield from ((token.start + start, token.start + end, value) for start, end, value in found)


def needs(step: BaseStep) -> list[str]:
    """The ids of the steps that must finish before this one starts."""
    named = [root for root, _ in references(step) if root not in RESERVED]
    if isinstance(step, LoopStep) and step.until:
        body = {inner.id for inner in walk(step.steps)}
        named = [root for root in named if root not in body]
    return list(dict.fromkeys([*step.depends_on, *named]))


class Room:
    """Counts what references fill in, so that too much is refused before it is put together."""

    def __init__(self) -> None:
        self._left = ARGUMENT_BYTES

    def take(self, value: Any) -> Any:
        self._left -= size_up_to(value, self._left)
        if self._left < 0:
            message = f"Its references come to over {ARGUMENT_BYTES // MB} MB, the limit for a step"
            raise StepError(f"{message}. Refer to fewer or smaller values.", code="too_large")
        return value


def resolve(template: Any, values: Values, fit: Callable[[Any], Any] = lambda value: value) -> Any:
    """Fill in the references at any depth of `template`. What is filled in is never scanned."""

    def fill(text: str) -> Any:
        if whole := _whole(text):
            return fit(_look_up(whole, values))
        return _substitute(text, lambda token: to_text(fit(_look_up(token, values))))

    return map_texts(template, fill)


def bind(
    template: str, values: Values | None = None, fit: Callable[[Any], Any] = lambda value: value
) -> Code:
    """`template` as code whose references are values; each is None without `values`."""
    bound: dict[str, Any] = {}

    def hold(token: Token) -> str:
        name = placeholder(len(bound))
        bound[name] = None if values is None else fit(_look_up(token, values))
        return name

    return Code(_substitute(template, hold), bound)


def resolve_args(
    args: dict[str, Any], values: Values, code_argument: str | None, room: Room | None = None
) -> dict[str, Any]:
    take = (room or Room()).take

    def one(name: str, template: Any) -> Any:
        is_code = name == code_argument and isinstance(template, str)
        if is_code and not is_reference(template):
            return bind(template, values, take)
        value = resolve(template, values, take)
        return unfenced(value, amid_words=True) if is_code and isinstance(value, str) else value

    return {name: one(name, template) for name, template in args.items()}


def rewrite(step: Step, change: Callable[[str], Any]) -> Step:
    """`step` with `change` applied to each text that may hold references, in inner steps too."""
    update = {name: map_texts(getattr(step, name), change) for name in step.templates}
    for block in step.blocks:
        update[block] = [rewrite(child, change) for child in getattr(step, block)]
    return step.model_copy(update=update)


def redirect(step: Step, names: Mapping[str, str], *, rename: bool = False) -> Step:
    """Point a step's dependencies at other ids and, with `rename`, give steps those ids.

    A step's reference to its own id cannot mean itself, so renaming leaves it alone.
    """

    def target(name: str) -> str:
        return name if rename and name == step.id else names.get(name, name)

    def moved(token: Token) -> str:
        if token.kind == "filter":
            return _filter(token).renamed(target, moved)
        return f"${{{target(token.root)}{token.path}}}" if token.root else token.text

    change = partial(replace_tokens, change=moved)
    update = {name: map_texts(getattr(step, name), change) for name in step.templates}
    update["depends_on"] = list(dict.fromkeys(map(target, step.depends_on)))
    update["id"] = names.get(step.id, step.id) if rename else step.id
    for block in step.blocks:
        update[block] = [redirect(child, names, rename=rename) for child in getattr(step, block)]
    return step.model_copy(update=update)


def brace(steps: Iterable[Step], ids: Container[str], marks: str = "$") -> list[Step]:
    """Read the short form `$s1` as `${s1}` where `s1` is one of `ids`."""

    def braced(match: re.Match[str]) -> str:
        known = match["root"] in ids and match["mark"] in marks
        return f"${{{match['root']}{match['path']}}}" if known else match[0]

    def outside_filters(text: str) -> str:
        pieces, position = [], 0
        for token in scan(text):
            if token.kind == "filter":
                pieces += [_BARE.sub(braced, text[position : token.start]), token.text]
                position = token.end
        return "".join(pieces) + _BARE.sub(braced, text[position:])

    return [rewrite(step, outside_filters) for step in steps]


def map_texts(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    if isinstance(value, dict):
        return {name: map_texts(item, change) for name, item in value.items()}
    return value


def _texts(template: Any) -> list[str]:
    found: list[str] = []
    map_texts(template, found.append)
    return found


def _texts_of(step: BaseStep) -> list[str]:
    return _texts([getattr(step, name) for name in step.templates])


def _whole(text: str) -> Token | None:
    tokens = scan(text)
    return tokens[0] if tokens and tokens[0].text == text and tokens[0].is_reference else None


def _filter(token: Token) -> "Filter":
    from planfold_graphs.plan.filters.syntax import parse

    return parse(token.text)


def _named(tokens: Iterable[Token]) -> Iterator[tuple[str, str]]:
    for token in tokens:
        if token.root:
            yield token.root, token.path
        elif token.kind == "filter":
            parsed = _filter(token)
            yield from ((word.value, path) for word, path in parsed.roots)
            yield from _named(parsed.inner)


def _problems(text: str, tokens: Iterable[Token]) -> Iterator[str]:
    for token in tokens:
        if token.kind == "malformed":
            yield f"{_brief(token)} is not a reference. Write ${{id.field}}, or $${{ for text."
        elif token.kind == "unclosed":
            hint = "Close each quote and brace, and write \\' for a ' in quoted text"
            yield f"{_brief(token)} does not end. {hint}, or $${{ if this is no reference."
        elif token.kind == "filter":
            parsed = _filter(token)
            if parsed.problem:
                yield f"Cannot read {_brief(token)}: {parsed.problem}"
            yield from _problems("", parsed.inner)
        if token.is_reference and _STRAY_FILTER.match(text, token.end):
            yield f"The filter after {_brief(token)} belongs inside the braces: ${{id[?a == 1]}}."


def _brief(token: Token) -> str:
    return token.text if len(token.text) <= 200 else f"{token.text[:200]}…"


def _substitute(text: str, fill: Callable[[Token], str]) -> str:
    def change(token: Token) -> str:
        return fill(token) if token.is_reference else "${" if token.kind == "escape" else token.text

    return replace_tokens(text, change)


def _look_up(token: Token, values: Values) -> Any:
    try:
        if token.root:
            return follow(_result(values, token.root), segments(token.path))
        from planfold_graphs.plan.filters.evaluation import evaluate

        return evaluate(_filter(token), partial(_result, values), partial(_look_up, values=values))
    except LookupError as error:
        raise StepError(f"Cannot read {_brief(token)}: {error}", code="bad_reference") from None


def _result(values: Values, name: str) -> Any:
    if name not in values:
        raise LookupError(f"{name} has no result.")
    return values[name]
