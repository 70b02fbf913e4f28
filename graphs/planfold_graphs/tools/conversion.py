"""What a tool returns, as JSON values. Data libraries are known by protocol, not imported."""

import asyncio
import base64
import dataclasses
import math
import re
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping, MappingView, Sequence, Set
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any

from pydantic_core import to_jsonable_python

from planfold_graphs.basics.limits import MB, RESULT_BYTES
from planfold_graphs.basics.values import size_up_to, to_text, unique_keys, well_formed

# The store takes 255 levels, and arguments, loops and events add theirs to a result's.
_MAX_NESTING = 128
_MAX_ITEMS = 1_000_000
# Python refuses to write an integer of more than 4,300 digits.
_MAX_INT_BITS = 14_000
# As long as a hash or a binary id.
_SHORT_BYTES = 32
# Below this, a float still tells every cent.
_ROUNDED_BELOW = 10**13
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x1a]")
# Classes whose text is the whole of their value, each with its package.
_TEXTS = {
    *("uuid.UUID", "pathlib.PurePath", "ipaddress._IPAddressBase", "zoneinfo.ZoneInfo"),
    *("datetime.timezone", "collections.UserString", "pandas.Period", "pandas.Interval"),
    *("pydantic._BaseUrl", "pydantic._BaseMultiHostUrl", "pydantic._SecretBase", "bson.ObjectId"),
    *("pydantic.NameEmail", "pydantic_core.Url", "httpx.URL", "httpx2.URL", "yarl.URL"),
    *("numpy.dtype", "pandas.ExtensionDtype", "polars.DataType"),
}
_EXPORTS = ("to_dicts", "to_pylist", "as_py", "tolist", "to_list", "_asdict", "to_dict", "as_dict")


_TOO_LARGE = f"is over {RESULT_BYTES // MB} MB, the limit for a result"


class _NoForm(Exception):
    pass


class _TooLarge(Exception):
    pass


def converted(result: Any) -> tuple[Any, list[str]]:
    """`result` as JSON data, and what in it has no such form. A note stands in the place of that.

    What a generator raises is the tool's own exception, and is passed on.
    """
    problems: list[str] = []
    path: list[str | int] = []
    enclosing: set[int] = set()

    size = 0

    def counted(scalar: Any) -> Any:
        nonlocal size
        if (size := size + size_up_to(scalar, RESULT_BYTES) + 1) > RESULT_BYTES:
            raise _TooLarge
        return scalar

    def convert(value: Any) -> Any:
        kind = type(value)
        if kind is str:
            return well_formed(counted(value))
        if value is None or kind is bool or (kind is int and value.bit_length() < _MAX_INT_BITS):
            return counted(value)
        if kind is float:
            return counted(value) if math.isfinite(value) else None
        counted(0)
        try:
            if id(value) in enclosing:
                raise _NoForm("holds itself")
            if len(path) >= _MAX_NESTING or len(enclosing) > 2 * _MAX_NESTING:
                raise _NoForm(f"is nested more than {_MAX_NESTING} deep")
            enclosing.add(id(value))
            try:
                return inside(value) if kind in (dict, list) else convert(_simpler(value))
            finally:
                enclosing.discard(id(value))
        except _NoForm as why:
            where = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in path[:6])
            place = f" at {where.removeprefix('.')}" if where else ""
            name = _name(value.kind if kind is _Unreadable else kind)
            problems.append(f"the {name}{place} {why}")
            return {"omitted": f"{name}, which {why}"}

    def inside(value: Any) -> Any:
        is_list, pairs = isinstance(value, list), []
        for at, item in enumerate(value[:]) if is_list else list(value.items()):
            path.append(at if is_list else key(at))
            item = convert(item)
            pairs.append((path.pop(), item))
        return [item for _, item in pairs] if is_list else unique_keys(pairs)

    def key(given: Any) -> str:
        if isinstance(given, tuple):
            return ",".join(filter(None, map(key, given)))
        return to_text(convert(given))

    try:
        return convert(result), problems
    except _TooLarge:
        name = _name(type(result))
        return {"omitted": f"{name}, which {_TOO_LARGE}"}, [f"the {name} {_TOO_LARGE}"]


def drained(result: Any) -> Any:
    """An iterator read to its end. A cursor can only be read in the thread that opened it."""
    if isinstance(result, Iterator):
        try:
            return _simpler(result)
        except _NoForm as why:
            return _Unreadable(type(result), str(why))
    return result


async def drained_async(result: AsyncIterable[Any]) -> Any:
    items = _Items()
    try:
        async for item in result:
            items.add(item)
            # It may never wait for anything itself.
            if len(items.found) % 100 == 0:
                await asyncio.sleep(0)
    except _NoForm as why:
        return _Unreadable(type(result), str(why))
    return items.found


class _Items:
    """What an iterator has given so far. It may have no end."""

    def __init__(self) -> None:
        self.found: list[Any] = []
        self._size = 0

    def add(self, item: Any) -> None:
        self.found.append(item)
        self._size += size_up_to(item, RESULT_BYTES)
        if len(self.found) > _MAX_ITEMS:
            raise _NoForm(f"has more than {_MAX_ITEMS:,} items")
        if self._size > RESULT_BYTES:
            raise _NoForm(_TOO_LARGE)


@dataclasses.dataclass
class _Unreadable:
    kind: type
    why: str


def _name(kind: type) -> str:
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}".removeprefix("builtins.")


def _simpler(value: Any) -> Any:
    """`value` one step nearer to JSON."""
    if isinstance(value, _Unreadable):
        raise _NoForm(value.why)
    if isinstance(value, Iterator) and type(value).__module__ in ("builtins", "itertools"):
        return _listed(value)
    try:
        for reading in (_as_array, _as_scalar, _as_table, _as_record, _as_collection):
            if (simpler := reading(value)) is not NotImplemented:
                return simpler
    except _NoForm:
        raise
    except Exception as error:
        raise _NoForm(f"cannot be read ({type(error).__name__}: {error})") from None
    raise _NoForm("has no JSON form")


def _has(value: Any, *names: str) -> bool:
    """The class is asked, since a proxy or a mock has any attribute."""
    return all(hasattr(type(value), name) for name in names)


def _as_array(value: Any) -> Any:
    """An array or a scalar of numpy's. `tolist` alone drops field names, and garbles times."""
    if not _has(value, "__array_interface__", "dtype", "astype", "tolist"):
        return NotImplemented
    dtype = value.dtype
    if dtype.names:
        return list(value) if value.ndim else {name: value[name] for name in dtype.names}
    if dtype.kind in "mM" and dtype.str.endswith(("[ns]", "[ps]", "[fs]", "[as]")):
        value = value.astype(f"{dtype.kind}8[us]")
    elif dtype.kind == "f" and dtype.itemsize != 8:
        # By way of its digits, a float32 of 19.99 does not become 19.989999771118164.
        value = value.astype(str).astype(float)
    return value.tolist()


def _as_scalar(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return _from_bytes(bytes(value))
    if isinstance(value, Decimal):
        return _from_decimal(value)
    if isinstance(value, Integral):
        if int(value).bit_length() >= _MAX_INT_BITS:
            raise _NoForm("has too many digits")
        return int(value)
    if isinstance(value, Real):
        return float(value)
    if _name(type(value)) in ("pandas.NaTType", "pandas.NAType"):
        return None
    if isinstance(value, date | time | timedelta):
        return to_jsonable_python(value)
    return NotImplemented if _TEXTS.isdisjoint(map(_name, type(value).__mro__)) else str(value)


def _from_bytes(data: bytes) -> Any:
    with suppress(UnicodeDecodeError):
        if not _CONTROL.search(text := data.decode()):
            return text
    if len(data) <= _SHORT_BYTES:
        return base64.urlsafe_b64encode(data).decode()
    return {"omitted": "binary data", "bytes": len(data)}


def _from_decimal(number: Decimal) -> Any:
    """A number, unless a float would lose digits that count."""
    if not number.is_finite():
        return None
    if number.adjusted() > _MAX_INT_BITS // 4:
        raise _NoForm("has too many digits")
    near = float(number)
    is_kept = number.copy_abs() < _ROUNDED_BELOW or Decimal(repr(near)) == number
    if is_kept and int(number.as_tuple().exponent) < 0:
        return near
    return int(number) if number == int(number) else format(number, "f")


def _as_table(value: Any) -> Any:
    """A frame or a series as pandas has them, or a database's cursor."""
    if _has(value, "itertuples", "columns", "index"):
        columns, rows = list(value.columns), value.itertuples(index=False, name=None)
        if levels := _labels(value.index):
            columns += levels
            labels = (label if len(levels) > 1 else (label,) for label in value.index)
            rows = ((*row, *label) for row, label in zip(rows, labels, strict=True))
        return [_row(columns, row) for row in rows]
    if _has(value, "to_frame", "index", "items", "tolist"):
        # Only a column, which has a name, keeps the numbers of the rows that a filter left.
        is_column = value.name not in (None, "count", "proportion")
        is_numbered = is_column or list(value.index) == list(range(len(value)))
        if is_numbered and not _labels(value.index):
            return value.tolist()
        return dict(value.items()) if value.index.is_unique else value.to_frame()
    if _has(value, "fetchall", "fetchone"):
        described = getattr(value, "description", None)
        if not (described or getattr(value, "returns_rows", not _has(value, "rowcount"))):
            return {"rowcount": value.rowcount}
        names = [column[0] for column in described or ()]
        rows = _listed(value if isinstance(value, Iterable) else value.fetchall())
        return [_row(names, row) if type(row) is tuple else row for row in rows]
    return NotImplemented


def _labels(index: Any) -> list[Any]:
    """The names of an index's levels. One that only numbers the rows has none."""
    if index.names == [None] and index.dtype.kind in "iu":
        return []
    return ["index" if name is None else name for name in index.names]


def _row(names: Iterable[Any], values: Iterable[Any]) -> dict[Any, Any]:
    return unique_keys(zip(names, values, strict=True))


def _as_record(value: Any) -> Any:
    kind = type(value)
    if _has(value, "__pydantic_serializer__"):
        return _from_pydantic(value)
    if isinstance(value, Sequence) and _has(value, "_fields"):
        return _row(value._fields, value)  # type: ignore[attr-defined]
    if isinstance(value, Mapping):
        return unique_keys(value.items())
    # An XML element has both, and is more than its keys.
    if _has(value, "keys", "__getitem__") and callable(value.keys) and (names := [*value.keys()]):
        return _row(names, value if isinstance(value, Sequence) else [value[n] for n in names])
    if _has(value, "__mapper__"):
        names = [column.key for column in kind.__mapper__.column_attrs]
    elif dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
    elif _has(value, "__attrs_attrs__"):
        names = [field.name for field in kind.__attrs_attrs__]
    elif _has(value, "__struct_fields__"):
        names = kind.__struct_fields__
    elif _has(value, "__fields__", "dict"):
        return value.dict(by_alias=True)
    else:
        return vars(value) if isinstance(value, SimpleNamespace) else NotImplemented
    return {name: getattr(value, name) for name in names}


def _from_pydantic(model: Any) -> Any:
    """A model as its own serializers write it, but for decimals, which they make text of."""

    def with_decimals(written: Any, held: Any) -> Any:
        if isinstance(written, dict) and isinstance(held, dict):
            return {key: with_decimals(item, held.get(key)) for key, item in written.items()}
        if isinstance(written, list) and isinstance(held, Sequence) and len(held) == len(written):
            return list(map(with_decimals, written, held))
        return held if isinstance(held, Decimal) and written == str(held) else written

    dump = type(model).__pydantic_serializer__.to_python
    held = dump(model, by_alias=True, warnings=False)
    try:
        return with_decimals(dump(model, mode="json", by_alias=True, warnings=False), held)
    except (ValueError, TypeError):  # it holds an array, say
        return held


def _as_collection(value: Any) -> Any:
    if export := next((name for name in _EXPORTS if _has(value, name)), None):
        return getattr(value, export)()
    if isinstance(value, Set) and not isinstance(value, MappingView):
        with suppress(TypeError):
            return sorted(value)
    # Other iterables, such as a response, a graph or a file, are more than their items.
    is_query = _has(value, "__iter__", "filter", "order_by")
    if is_query or isinstance(value, Sequence | Set | MappingView | Iterator):
        return NotImplemented if _has(value, "read") else _listed(value)
    return NotImplemented


def _listed(iterable: Any) -> list[Any]:
    items = _Items()
    for item in iterable:
        items.add(item)
    return items.found
