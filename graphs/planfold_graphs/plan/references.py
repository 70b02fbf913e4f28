"""References such as `${s1.rows[0].name}`: finding, renaming and resolving them."""

import json
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import Any

from planfold_graphs.basics.schemas import suggest
from planfold_graphs.basics.values import preview, to_text
from planfold_graphs.errors import StepError
from planfold_graphs.plan.model import RESERVED, BaseStep, LoopStep, Step, walk
from planfold_graphs.tools.code import Code, placeholder

Values = Mapping[str, Any]

NAME = r"[^\W\d]\w*"
_SEGMENT = r"""\.([\w$@#:-]+(?: \w+)*)|\[(-?\d{1,9}|\*)\]|\["([^"]*)"\]|\['([^']*)'\]"""
_REFERENCE = rf"\$\{{\s*(?P<root>{NAME})(?P<path>(?:{_SEGMENT})*)\s*\}}"
_WHOLE = re.compile(_REFERENCE)
_TOKEN = re.compile(rf"(?P<escape>\$\$\{{)|{_REFERENCE}|(?P<malformed>\$\{{[^}}]{{0,80}}\}}?)")
_BARE = re.compile(rf"\$\$?\{{[^}}]*\}}|(?P<mark>[$#])(?P<root>{NAME})(?P<path>(?:\.\w+|\[\d+\])*)")


def is_reference(value: Any) -> bool:
    """Whether `value` is exactly one reference."""
    return isinstance(value, str) and bool(_WHOLE.fullmatch(value))


def has_reference(value: Any) -> bool:
    return isinstance(value, str) and any(match["root"] for match in _TOKEN.finditer(value))


def escape(value: Any) -> Any:
    """`value` with every `${` made literal."""
    return map_texts(value, lambda text: text.replace("${", "$${"))


def references(step: BaseStep) -> Iterator[tuple[str, str]]:
    """The name and the path of each reference in a step's own fields."""
    return ((match["root"], match["path"]) for match in _tokens(step) if match["root"])


def names_in(template: Any) -> set[str]:
    """The names that the references in `template` begin with."""
    found: set[str] = set()
    map_texts(template, lambda text: found.update(m["root"] for m in _TOKEN.finditer(text)))
    return set(filter(None, found))


def malformed_references(step: Step) -> list[str]:
    return [match[0] for match in _tokens(step) if match["malformed"]]


def needs(step: BaseStep) -> list[str]:
    """The ids of the steps that must finish before this one starts."""
    named = [root for root, _ in references(step) if root not in RESERVED]
    if isinstance(step, LoopStep) and step.until:
        body = {inner.id for inner in walk(step.steps)}
        named = [root for root in named if root not in body]
    return list(dict.fromkeys([*step.depends_on, *named]))


def resolve(template: Any, values: Values, fit: Callable[[Any], Any] = lambda value: value) -> Any:
    """Fill in the references at any depth of `template`. What is filled in is never scanned."""

    def fill(text: str) -> Any:
        if whole := _WHOLE.fullmatch(text):
            return fit(_look_up(whole, values))
        return _substitute(text, lambda match: to_text(fit(_look_up(match, values))))

    return map_texts(template, fill)


def bind(template: str, values: Values | None = None) -> Code:
    """`template` as code whose references are values; each is None without `values`."""
    bound: dict[str, Any] = {}

    def hold(match: re.Match[str]) -> str:
        name = placeholder(len(bound))
        bound[name] = None if values is None else _look_up(match, values)
        return name

    return Code(_substitute(template, hold), bound)


def resolve_args(args: dict[str, Any], values: Values, code_argument: str | None) -> dict[str, Any]:
    def one(name: str, template: Any) -> Any:
        is_code = name == code_argument and isinstance(template, str)
        if is_code and not is_reference(template):
            return bind(template, values)
        return resolve(template, values)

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

    def change(text: str) -> str:
        return _TOKEN.sub(
            lambda m: f"${{{target(m['root'])}{m['path']}}}" if m["root"] else m[0], text
        )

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

    return [rewrite(step, lambda text: _BARE.sub(braced, text)) for step in steps]


def map_texts(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    if isinstance(value, dict):
        return {name: map_texts(item, change) for name, item in value.items()}
    return value


def segments(path: str) -> list[str | slice]:
    """A path's field names and indexes; `[*]` is a slice."""
    return [
        slice(None) if index == "*" else name or index or double or single
        for name, index, double, single in re.findall(_SEGMENT, path)
    ]


def _tokens(step: BaseStep) -> list[re.Match[str]]:
    found: list[re.Match[str]] = []
    for name in step.templates:
        map_texts(getattr(step, name), lambda text: found.extend(_TOKEN.finditer(text)))
    return found


def _substitute(text: str, fill: Callable[[re.Match[str]], str]) -> str:
    return _TOKEN.sub(lambda m: "${" if m["escape"] else fill(m) if m["root"] else m[0], text)


def _look_up(match: re.Match[str], values: Values) -> Any:
    try:
        if match["root"] not in values:
            raise LookupError(f"{match['root']} has no result.")
        return _follow(values[match["root"]], segments(match["path"]))
    except LookupError as error:
        raise StepError(f"Cannot read {match[0]}: {error}", code="bad_reference") from None


def _follow(value: Any, path: list[str | slice]) -> Any:
    for position, key in enumerate(path):
        value = parsed_if_json(value)
        if isinstance(value, list) and isinstance(key, slice):
            return [_follow(item, path[position + 1 :]) for item in value]
        if isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", str(key)):
            if not -len(value) <= int(str(key)) < len(value):
                raise LookupError(f"the list has {len(value)} items.")
            value = value[int(str(key))]
        elif isinstance(value, dict) and isinstance(key, str):
            if key not in value:
                fields = preview(list(value), 300)
                raise LookupError(f"there is no field {key!r} among {fields}.{suggest(key, value)}")
            value = value[key]
        else:
            raise LookupError(f"the value there is {preview(value, 200)}.")
    return value


def parsed_if_json(value: Any) -> Any:
    """Many tools return JSON as text; a path may reach into it."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value
