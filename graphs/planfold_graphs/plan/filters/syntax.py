"""A filter's syntax tree, checked, with the places where it names steps and holds values."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import jmespath
from jmespath.exceptions import ParseError

from planfold_graphs.basics.schemas import suggest
from planfold_graphs.plan.filters.functions import FUNCTIONS
from planfold_graphs.plan.filters.words import CONSTANTS, FilterError, Word, words_of
from planfold_graphs.plan.scanning import NAME, Token, scan

# As `jmespath` has it: `type`, `children` and `value`.
Node = dict[str, Any]

SIGNATURES: dict[str, Any] = {
    name: entry["signature"] for name, entry in FUNCTIONS.FUNCTION_TABLE.items()
}
_LONGEST = 4_000
_MARK = re.compile(r"-?[0-9]+|\[[?\]]?|[=!<>]=|&&|\|\||[\].*,:@(){}<>!&|]")
# The argument that is text, if it is in double quotes.
_TEXT_ARGUMENT = {"contains": 1, "starts_with": 1, "ends_with": 1, "join": 0, "not_null": 1}
_EXAMPLE = "A filter reads like ${orders[?status == 'open' && total > 100].id}."
_HINTS = {
    **dict.fromkeys("+-*/%", "A reference does no arithmetic; use a step for that."),
    "in": "Write contains(list, value).",
    "not": "Write !(…).",
    "$": "Write another result as ${id.field}.",
}


@dataclass
class Filter:
    text: str
    tree: Node = field(default_factory=dict)
    # Each step or variable that it starts from, with as much of the path into it as is plain.
    roots: list[tuple[Word, str]] = field(default_factory=list)
    # The references inside it.
    inner: list[Token] = field(default_factory=list)
    literals: list[Word] = field(default_factory=list)
    problem: str | None = None

    def renamed(self, target: Callable[[str], str], inner: Callable[[Token], str]) -> str:
        edits = [(token.start, token.end, inner(token)) for token in self.inner]
        for word, _ in self.roots:
            if (name := target(word.value)) != word.value:
                edits.append((word.start, word.end, f'"{name}"' if name in CONSTANTS else name))
        text = self.text
        for start, end, new in sorted(edits, reverse=True):
            text = text[:start] + new + text[end:]
        return text


def parse(reference: str) -> Filter:
    """One that cannot be read has a `problem`, and names nothing."""
    if len(reference) > _LONGEST:
        return Filter(reference, problem=f"it is longer than {_LONGEST} characters.")
    return _parsed(reference)


@lru_cache(maxsize=512)
def _parsed(reference: str) -> Filter:
    try:
        return _Builder(reference).build()
    except FilterError as error:
        return Filter(reference, problem=str(error))
    except RecursionError:
        return Filter(reference, problem="it is nested too deeply.")


@dataclass(frozen=True)
class _Place:
    """What a node's place in the tree says about it."""

    # A name here is a step, and elsewhere a field.
    is_root: bool = False
    is_key: bool = False
    is_text: bool = False
    # It decides which items a filter keeps.
    is_test: bool = False
    # It has a fallback, and so may be missing.
    is_optional: bool = False


class _Builder:
    def __init__(self, reference: str) -> None:
        self._words, self._filter = words_of(reference), Filter(reference)

    def build(self) -> Filter:
        found = self._filter
        found.tree = self._node(self._skeleton(), _Place(is_root=True))
        if not (found.roots or found.inner):
            raise FilterError(f"it names no step. {_EXAMPLE}")
        return found

    def _skeleton(self) -> Any:
        """JMESPath's tree has no positions, so each operand goes in as its word's number."""
        source, starts = "", []
        for number, word in enumerate(self._words):
            if word.mark and not _MARK.fullmatch(word.mark):
                raise self._unexpected(number)
            starts.append(len(source))
            source += f"{word.mark or f'_{number}'} "
        try:
            return jmespath.compile(source).parsed
        except ParseError as error:
            if error.lex_position >= len(source):
                raise FilterError(f"it ends too soon; close each [ and (. {_EXAMPLE}") from None
            raise self._unexpected(sum(s <= error.lex_position for s in starts) - 1) from None

    def _unexpected(self, number: int) -> FilterError:
        word, text = self._words[number], self._filter.text
        near = (str(one.value) for one in self._words[max(number - 1, 0) : number + 1])
        hint = next((_HINTS[one] for one in near if one in _HINTS), _EXAMPLE)
        before = text[: word.start][-30:].strip()
        return FilterError(f"{text[word.start : word.end]} cannot follow {before}. {hint}")

    def _node(self, node: Node, place: _Place) -> Node:
        kind, children = node["type"], node["children"]
        if kind == "field":
            return self._operand(int(node["value"][1:]), place)
        if kind == "function_expression":
            return self._call(node, place)
        if kind == "expref":
            raise FilterError("& belongs in sort_by, min_by, max_by and map. For `and`, write &&.")
        if kind in ("current", "identity") and place.is_root:
            raise FilterError(f"it must start from a step's id. {_EXAMPLE}")
        if kind == "subexpression" and children[0]["type"] == "not_expression":
            # JMESPath reads !a.b as (!a).b, which is always null.
            path = {**node, "children": [*children[0]["children"], *children[1:]]}
            return self._node({**children[0], "children": [path]}, place)
        built = {**node, "is_optional": place.is_optional}
        if kind != "slice":
            places = zip(children, _places(kind, place), strict=False)
            built["children"] = [self._node(child, inner) for child, inner in places]
        if kind == "key_val_pair":
            built["value"] = self._name(node, "a field's name")
        if kind == "comparator" and all(map(_is_fixed, built["children"])):
            raise FilterError("it compares two fixed values. Write a field's name without quotes.")
        return built

    def _operand(self, number: int, place: _Place) -> Node:
        word = self._words[number]
        is_key = place.is_key and self._words[number - 1].mark == "."
        node = {"value": word.value, "children": [], "is_optional": place.is_optional}
        if word.kind == "template":
            found = (token for token in scan(word.value) if token.kind != "escape")
            self._filter.inner += [t._replace(start=word.start + t.start) for t in found]
            return {**node, "type": "bound_field" if is_key else "bound"}
        if is_key:
            return {**node, "type": "field", "value": str(word.value)}
        if word.kind == "literal" or (word.kind == "quoted" and place.is_text):
            if place.is_test:
                raise FilterError("a value alone tests nothing. Write a == 'x' || a == 'y'.")
            self._filter.literals.append(word)
            return {**node, "type": "literal" if word.kind == "literal" else "quoted"}
        if place.is_root:
            self._filter.roots.append((word, self._path_after(number)))
            return {**node, "type": "root"}
        return {**node, "type": "field", "is_bare": True}

    def _path_after(self, number: int) -> str:
        match self._words[number + 1 : number + 4]:
            case [Word("mark", "."), Word("name" | "quoted" | "literal", str(key)), *rest]:
                if not (rest and rest[0].mark == "(") and '"' not in key:
                    return f".{key}" if re.fullmatch(NAME, key) else f'["{key}"]'
        return "[]"

    def _name(self, node: Node, what: str) -> str:
        word = self._words[int(node["value"][1:])]
        if word.kind == "template" or not isinstance(word.value, str):
            raise FilterError(f"{self._filter.text[word.start : word.end]} cannot be {what}.")
        return word.value

    def _call(self, node: Node, place: _Place) -> Node:
        name, given = self._name(node, "a function's name"), node["children"]
        name = "length" if name == "len" else name  # as `if` and `calculate` spell it
        if name not in SIGNATURES:
            hint = suggest(name, SIGNATURES) or f" There are: {', '.join(SIGNATURES)}."
            raise FilterError(f"there is no function {name}.{hint}")
        wanted = list(SIGNATURES[name])
        if wanted[-1].get("variadic"):
            wanted += wanted[-1:] * (len(given) - len(wanted))
        if len(given) != len(wanted):
            usage = ", ".join(" or ".join(one["types"]) or "any" for one in wanted)
            usage = f"{name}({usage.replace('expref', '&field')})"
            raise FilterError(f"{name} cannot take {len(given)} arguments. Write {usage}.")
        arguments = []
        for number, (child, parameter) in enumerate(zip(given, wanted, strict=True)):
            if "expref" in parameter["types"]:
                arguments.append(self._key_of_items(name, child))
                continue
            is_list = name == "contains" and child["type"] == "multi_select_list"
            inner = _Place(
                is_root=place.is_root,
                is_text=is_list or _TEXT_ARGUMENT.get(name) == number,
                is_optional=name == "not_null" and number < len(given) - 1,
            )
            arguments.append(self._node(child, inner))
        if name in ("contains", "starts_with", "ends_with") and all(map(_is_fixed, arguments)):
            raise FilterError(f"{name} has two fixed values. Write a field's name without quotes.")
        return {**node, "value": name, "children": arguments, "is_optional": place.is_optional}

    def _key_of_items(self, function: str, node: Node) -> Node:
        """The & can be left out, since nothing else could be meant."""
        key = self._node(node["children"][0] if node["type"] == "expref" else node, _Place())
        if _is_fixed(key) or key["type"] == "bound":
            raise FilterError(f"{function} needs a field, written as &name.")
        return {"type": "expref", "children": [key]}


def _places(kind: str, place: _Place) -> Iterator[_Place]:
    """The place of each child of such a node, in turn."""
    first = later = _Place(is_root=place.is_root)
    if kind in ("subexpression", "index_expression", "pipe"):
        first = replace(first, is_key=place.is_key, is_optional=place.is_optional)
        later = _Place(is_key=kind == "subexpression", is_optional=place.is_optional)
    elif kind.endswith("projection") or kind == "flatten":
        yield replace(first, is_key=place.is_key)
        first, later = _Place(is_key=True), _Place(is_test=True)
    elif kind == "comparator":
        later = replace(later, is_text=True)
    elif kind == "or_expression" and not place.is_test:
        first = replace(first, is_optional=True, is_text=place.is_text)
        later = replace(later, is_optional=place.is_optional, is_text=True)
    elif kind in ("or_expression", "and_expression", "not_expression"):
        first = later = replace(first, is_test=place.is_test)
    elif kind == "multi_select_list":
        first = later = replace(first, is_text=place.is_text)
    yield first
    while True:
        yield later


def _is_fixed(node: Node) -> bool:
    return node["type"] in ("literal", "quoted")
