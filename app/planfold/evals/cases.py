"""The cases file: one JSON object a line."""

import json
import re
from pathlib import Path
from typing import Any, Literal, NoReturn

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, field_validator

from planfold.evals.grading import has_substance
from planfold.text import read_text
from planfold_graphs.admission import explain, parse_request
from planfold_graphs.basics.schemas import suggest
from planfold_graphs.contract.fields import if_set
from planfold_graphs.contract.request import RunRequest
from planfold_graphs.errors import RequestError

_SPACE = re.compile(r"\s*")
_FILE_NAME = re.compile(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]*")
# What other tools' files call these fields.
_OTHER_NAMES = {
    **dict.fromkeys(("question", "input", "prompt", "query"), "goal"),
    **dict.fromkeys(("answer", "target", "output", "reference", "ideal"), "expected"),
    "docs": "documents",
}


class Case(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    id: str = Field(min_length=1)
    expected: JsonValue = None
    # The ending that is right, in the place of `completed`.
    stop_reason: Literal["declined", "needs_input"] | None = if_set()
    # Other answers that are right too.
    also: list[JsonValue] = []
    # Answers that make one wrong if it names them before the expected one.
    rivals: list[JsonValue] = []
    tolerance: float | None = Field(None, ge=0)
    # File names, with their texts.
    documents: dict[str, str] | None = None
    # The line's other fields.
    request: dict[str, Any]

    @field_validator("expected", "also", "rivals")
    @classmethod
    def _can_be_looked_for(cls, value: JsonValue, info: Any) -> JsonValue:
        is_one = info.field_name == "expected" or not isinstance(value, list)
        if not all(map(has_substance, [value] if is_one else value)):  # type: ignore[arg-type]
            raise ValueError("it is empty, so no answer can be checked against it")
        return value

    @field_validator("documents")
    @classmethod
    def _are_plain_files(cls, documents: dict[str, str] | None) -> dict[str, str] | None:
        files: dict[str, str] = {}
        for name, text in (documents or {}).items():
            if not _FILE_NAME.fullmatch(name) or len(name.encode()) > 200:
                raise ValueError(f"{name[:80]!r} is not a plain file name, such as notes.md")
            file = name if re.search(r"\.[A-Za-z]\w{1,7}$", name) else f"{name}.txt"
            if file.casefold() in map(str.casefold, files):
                raise ValueError(f"two of them are named {file}")
            files[file] = text
        return files or None


_OWN_FIELDS = Case.model_fields.keys() - {"request"}
_FIELDS = _OWN_FIELDS | RunRequest.model_fields.keys() - {"strategy"}


def read_cases(path: Path) -> list[Case]:
    """Raises `RequestError`, naming the line."""
    cases: dict[str, Case] = {}
    for number, (line, row) in enumerate(_rows(read_text(path), path), 1):
        try:
            case = _case(row, number)
            if cases.setdefault(case.id, case) is not case:
                raise RequestError(f"An earlier case has the id {case.id} too.")
        except RequestError as error:
            raise RequestError(f"{path}, line {line}: {error}") from None
    if not cases:
        example = '{"goal": "What is 6 times 7?", "expected": 42}'
        raise RequestError(f"{path} has no cases. Write one a line, such as {example}")
    return list(cases.values())


def _rows(text: str, path: Path) -> list[tuple[int, Any]]:
    """Each value with its line. Values that span lines, and one array of them, are read too."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_constant=_refuse)
    rows: list[tuple[int, Any]] = []
    line, start, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        line += text.count("\n", start, start := space.end())
        try:
            value, end = decoder.raw_decode(text, start)
            json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
        except (ValueError, RecursionError) as error:
            at, cause = getattr(error, "lineno", line), getattr(error, "msg", error)
            place = f"line {line}" if at == line else f"lines {line} to {at}"
            fix = "Each line must be one JSON object."
            raise RequestError(f"{path}, {place}: not valid JSON: {cause}. {fix}") from None
        rows += [(line, row) for row in (value if isinstance(value, list) else [value])]
    return rows


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise ValueError(f"`{name}` is given twice")
        fields[name] = value
    return fields


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")


def _case(row: Any, number: int) -> Case:
    if not isinstance(row, dict):
        raise RequestError("A case is an object with a `goal` and an `expected` answer.")
    row = {name: value for name, value in row.items() if value is not None}
    if unknown := next((name for name in row if name not in _FIELDS), None):
        raise RequestError(f"`{unknown}` is not a field of a case.{_instead_of(unknown)}")
    request = {name: value for name, value in row.items() if name not in _OWN_FIELDS}
    parse_request(request)
    if not row.keys() & {"expected", "stop_reason"}:
        raise RequestError("A case needs an `expected` answer, or a `stop_reason`.")
    try:
        return Case.model_validate({"id": number, **row, "request": request})
    except ValidationError as error:
        raise RequestError(explain(error.errors())) from None


def _instead_of(name: str) -> str:
    if name == "strategy":
        return " Choose strategies with --strategy."
    if name in _OTHER_NAMES:
        return f" Call it `{_OTHER_NAMES[name]}`."
    return suggest(name, _FIELDS) or " Put data of your own under `metadata`."
