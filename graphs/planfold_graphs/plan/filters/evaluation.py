"""A filter's value. Where JMESPath would hide a mistake behind null or `[]`, this raises.

Items may differ, so a part of a filter may fit only some of them. One that fits none is a mistake.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

from jmespath.exceptions import JMESPathTypeError
from jmespath.visitor import TreeInterpreter

from planfold_graphs.basics.values import preview, to_json, to_text
from planfold_graphs.plan.filters import comparing
from planfold_graphs.plan.filters.functions import FUNCTIONS
from planfold_graphs.plan.filters.syntax import SIGNATURES, Filter
from planfold_graphs.plan.filters.words import unquoted
from planfold_graphs.plan.paths import is_index, no_field, parsed_if_json
from planfold_graphs.plan.scanning import Token, replace_tokens

# A few words, such as `[@, @]` over and over, could otherwise fill the memory.
_MOST_BUILT = 32_000_000
_ROOT = object()
_CHAINS = {
    *("subexpression", "index_expression", "flatten"),
    *("projection", "filter_projection", "value_projection"),
}
_BARE_NAME = " A bare name there is a field. Write text as 'text', and a result as ${id.field}."


def evaluate(parsed: Filter, root: Callable[[str], Any], inner: Callable[[Token], Any]) -> Any:
    """`root` gives a step's value and `inner` a reference's. Raises `LookupError` with a reason."""
    if parsed.problem:
        raise LookupError(parsed.problem)
    return _Evaluation(root, {token.text: inner(token) for token in parsed.inner}).run(parsed.tree)


class _Evaluation(TreeInterpreter):
    def __init__(self, root: Callable[[str], Any], bound: dict[str, Any]) -> None:
        super().__init__()
        self._root, self._bound = root, bound
        # By node: why it did not fit, or None once it has.
        self._misfits: dict[object, Callable[[], str] | None] = {}
        self._item_depth = self._built = 0
        self._unmatched: list[Any] = []

    def run(self, tree: Any) -> Any:
        try:
            result = self.visit(tree, _ROOT)
        except (LookupError, ValueError, TypeError, ArithmeticError, RecursionError) as error:
            self._raise_misfit()  # which is the cause, if there is one
            raise LookupError(f"{str(error).removesuffix('.')}.") from None
        self._raise_misfit()
        return result

    def _raise_misfit(self) -> None:
        if reason := next(filter(None, self._misfits.values()), None):
            raise LookupError(reason())

    def _fit(self, node: Any, result: Any) -> Any:
        self._misfits[id(node)] = None
        return result

    def _misfit(self, node: Any, value: Any, reason: Callable[[], str]) -> Any:
        # That an item holds null or an empty list says nothing against the filter.
        if not (node["is_optional"] or (self._item_depth and value in (None, []))):
            self._misfits.setdefault(id(node), reason)
        return None

    def _each(self, node: Any, items: Iterable[Any]) -> list[Any]:
        self._item_depth += 1
        results = [self.visit(node, item) for item in items]
        self._item_depth -= 1
        return results

    def _count(self, size: int) -> None:
        self._built += size
        if self._built > _MOST_BUILT:
            raise LookupError("the result is too large.")

    def _counted(self, value: Any) -> Any:
        self._count(len(to_json(value)))
        return value

    def visit_root(self, node: Any, value: Any) -> Any:
        return self._root(node["value"])

    def visit_bound(self, node: Any, value: Any) -> Any:
        text = node["value"]
        if text[0] in "$`":
            return self._bound[text.strip("`")]
        # Quotes are undone around the values, and never in them.
        values: list[str] = []

        def hold(token: Token) -> str:
            values.append(to_text(self._bound[token.text]) if token.is_reference else "${")
            return "\0"

        pieces = replace_tokens(text[1:-1], hold).split("\0")
        pairs = zip(pieces, [*values, ""], strict=True)
        return "".join(unquoted(piece, text[0]) + filled for piece, filled in pairs)

    def visit_quoted(self, node: Any, value: Any) -> Any:
        text = node["value"]
        if isinstance(value, dict) and text in value:
            raise LookupError(f'"{text}" may be text or a field. Write \'{text}\' or @."{text}".')
        return text

    def visit_field(self, node: Any, value: Any) -> Any:
        return self._part(node, node["value"], value)

    def visit_bound_field(self, node: Any, value: Any) -> Any:
        return self._part(node, to_text(self.visit_bound(node, value)), value)

    def _part(self, node: Any, key: str, value: Any) -> Any:
        value = parsed_if_json(value)
        if isinstance(value, dict):
            if key in value:
                return self._fit(node, value[key])
            hint = _BARE_NAME if node.get("is_bare") else ""
            return self._misfit(node, value, lambda: no_field(key, value) + hint)
        if isinstance(value, list) and is_index(key):
            return self._item(node, int(key), value)
        hint = f" Write [].{key} for each item's, or | [0].{key}." if type(value) is list else ""
        return self._misfit(node, value, lambda: f"{preview(value, 200)} has no field {key}.{hint}")

    def visit_index(self, node: Any, value: Any) -> Any:
        items = self._list(node, value)
        return None if items is None else self._item(node, node["value"], items)

    def _item(self, node: Any, index: int, items: list[Any]) -> Any:
        if -len(items) <= index < len(items):
            return self._fit(node, items[index])
        return self._misfit(node, items, lambda: f"there is no [{index}]: {self._size_of(items)}")

    def _size_of(self, items: list[Any]) -> str:
        if self._unmatched and not items:
            return f"the filter matched none of {preview(self._unmatched, 400)}."
        return f"the list has {len(items)} items."

    def _list(self, node: Any, value: Any) -> Any:
        value = parsed_if_json(value)
        if isinstance(value, list):
            return value if node["type"] == "index" else self._fit(node, value)
        hint = " For an object's values, write values(…)." if isinstance(value, dict) else ""
        if node["type"] == "index" and self._item_depth:
            hint = " An index after a filter applies to each item. For the first, write | [0]."
        return self._misfit(node, value, lambda: f"{preview(value, 200)} is not a list.{hint}")

    def visit_slice(self, node: Any, value: Any) -> Any:
        return super().visit_slice(node, self._list(node, value))

    def visit_flatten(self, node: Any, value: Any) -> Any:
        if (items := self._list(node, self.visit(node["children"][0], value))) is None:
            return None
        # The results of a loop may each be a list in JSON text.
        parts = ((item, parsed_if_json(item)) for item in items)
        return [one for item, part in parts for one in (part if type(part) is list else [item])]

    def visit_projection(self, node: Any, value: Any) -> Any:
        items = self._list(node, self.visit(node["children"][0], value))
        return None if items is None else self._project(node, items, items)

    def visit_filter_projection(self, node: Any, value: Any) -> Any:
        if (items := self._list(node, self.visit(node["children"][0], value))) is None:
            return None
        verdicts = zip(items, self._each(node["children"][2], items), strict=True)
        kept = [item for item, verdict in verdicts if verdict or type(verdict) in (int, float)]
        self._unmatched = [] if kept else items
        return self._project(node, kept, items)

    def visit_value_projection(self, node: Any, value: Any) -> Any:
        whole = parsed_if_json(self.visit(node["children"][0], value))
        if not isinstance(whole, dict):
            return self._misfit(node, whole, lambda: f"{preview(whole, 200)} is not an object.")
        items = self._fit(node, list(whole.values()))
        return self._project(node, items, items)

    def _project(self, node: Any, kept: list[Any], items: list[Any]) -> Any:
        rest = node["children"][1]
        # Where no item is a list, the [0] of `rows[?a][0]` can only mean the first that is kept.
        if _starts_with_bracket(rest) and not any(type(parsed_if_json(i)) is list for i in items):
            return self.visit(rest, kept)
        return [result for result in self._each(rest, kept) if result is not None]

    def visit_multi_select_list(self, node: Any, value: Any) -> Any:
        parts = (self._counted(self.visit(child, value)) for child in node["children"])
        return None if value is None else list(parts)

    def visit_key_val_pair(self, node: Any, value: Any) -> Any:
        return self._counted(super().visit_key_val_pair(node, value))

    def visit_comparator(self, node: Any, value: Any) -> Any:
        sides = left, right = [self.visit(child, value) for child in node["children"]]
        if node["value"] in ("eq", "ne"):
            return self._are_equal(node, left, right) == (node["value"] == "eq")
        pairs = zip(node["children"], sides, strict=True)
        if self._item_depth and any(s is None and c["type"] != "bound" for c, s in pairs):
            return None
        return comparing.are_in_order(node["value"], left, right)

    def _are_equal(self, node: Any, left: Any, right: Any) -> bool:
        if left is None or right is None:
            return left is right

        def told(why: str) -> Callable[[], str]:
            return lambda: f"{preview(left, 100)} and {preview(right, 100)} {why}."

        if (is_equal := comparing.are_equal(left, right)) is None:
            self._misfits.setdefault(id(node), told("are of different types, and never equal"))
            return False
        is_written = any(child["type"] in ("literal", "quoted") for child in node["children"])
        if is_equal:
            self._misfits[id(node), "case"] = None
        elif is_written and type(left) is type(right) is str and left.lower() == right.lower():
            self._misfits.setdefault((id(node), "case"), told("differ in case, so nothing matches"))
        return bool(self._fit(node, is_equal))

    def visit_function_expression(self, node: Any, value: Any) -> Any:
        name, children = node["value"], node["children"]
        given = [child for child in children if child["type"] != "expref"]
        wanted = [one["types"] for one in SIGNATURES[name] if "expref" not in one["types"]]
        args = [
            _as_wanted(self.visit(child, value), wanted[min(number, len(wanted) - 1)])
            for number, child in enumerate(given)
        ]
        key = next((child["children"][0] for child in children if child["type"] == "expref"), None)
        if key or name in ("sort", "min", "max"):
            result = self._over_items(name, args[0], key)
        else:
            result = self._call(name, args)
        if isinstance(result, float) and not math.isfinite(result):
            raise LookupError(f"{name} gives no finite number.")
        if result is not None:
            return self._fit(node, result)

        def reason() -> str:
            why = self._size_of([]) if args[0] == [] else f"it was given {preview(args[0], 200)}."
            return f"{name} has no value: {why}"

        return self._misfit(node, args[0], reason)

    def _over_items(self, name: str, items: Any, key: Any) -> Any:
        if not isinstance(items, list):
            raise LookupError(f"{name} needs a list, not {preview(items, 200)}.")
        if name == "map":
            return [self._counted(result) for result in self._each(key, items)]
        keys = comparing.sort_keys(self._each(key, items) if key else items)
        if name.startswith("sort"):
            return [items[n] for n in sorted(range(len(items)), key=keys.__getitem__)]
        return (
            items[keys.index(min(keys) if name.startswith("min") else max(keys))] if keys else None
        )

    def _call(self, name: str, args: list[Any]) -> Any:
        match name, args:
            case "contains", [list(items), member]:
                return comparing.has_member(items, member)
            case "contains", [str(text), part]:
                if type(part) not in (str, int, float):
                    raise LookupError(f"a text cannot contain {preview(part, 200)}.")
                return to_text(part) in text
            case "join", [str(separator), list(items)]:
                self._count(len(separator) * len(items))
            case "to_string", [value]:
                self._counted(value)
        try:
            return FUNCTIONS.call_function(name, args)
        except JMESPathTypeError as error:
            wanted, given = " or ".join(error.expected_types), preview(error.current_value, 200)
            raise LookupError(f"{name} needs {wanted}, not {given}.") from None


def _starts_with_bracket(node: Any) -> bool:
    """Whether the node begins by treating the current value as a list."""
    while node["type"] in _CHAINS:
        parent, node = node, node["children"][0]
        if node["type"] == "identity":
            return bool(parent["type"] != "value_projection")
    return False


def _as_wanted(value: Any, types: list[str]) -> Any:
    """A function's argument, with JSON text, numbers and numerals read as the function needs."""
    parsed = parsed_if_json(value)
    if isinstance(parsed, list) and any(name.startswith("array") for name in types):
        if types in (["array-number"], ["array-string"]):
            return [_as_wanted(item, [types[0].removeprefix("array-")]) for item in parsed]
        return parsed
    if isinstance(parsed, dict) and "object" in types:
        return parsed
    if types == ["string"] and type(value) in (int, float):
        return to_text(value)
    return comparing.as_number(value) if types == ["number"] else value
