"""Splits a filter into words, reading the spellings that models use beside JMESPath's own."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from planfold_graphs.basics.values import to_json_value
from planfold_graphs.plan.scanning import NAME, closing, scan

CONSTANTS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
_SPELLINGS = {"=": "==", "===": "==", "!==": "!=", "<>": "!=", "and": "&&", "or": "||"}
_WORD = re.compile(
    r"(?P<enclosed>\$\{|['\"`])|(?P<field>(?<=\.)[\w$@#-]+)"
    r"|(?P<number>-?[0-9]{1,300}(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?)"
    rf"|(?P<name>{NAME})|\[\?|\[\]|[=!]==?|<>|[<>]=|&&|\|\||\S"
)


class FilterError(Exception):
    """Why a filter cannot be read, in words for its author."""


class Word(NamedTuple):
    # `quoted` is in double quotes: a name in JMESPath, and text to most who write it.
    # `template` is a reference, or quoted text that holds one.
    kind: Literal["mark", "name", "quoted", "literal", "template"]
    value: Any
    start: int
    end: int

    @property
    def mark(self) -> str:
        return str(self.value) if self.kind == "mark" else ""

    @property
    def ends_operand(self) -> bool:
        return self.kind != "mark" or self.value in ("]", "[]", ")", "}", "@")


def words_of(reference: str) -> list[Word]:
    """The words between a reference's braces, with their places in it."""
    words: list[Word] = []
    for word in _split(reference):
        follows_operand = bool(words) and words[-1].ends_operand
        if word.kind == "name" and follows_operand and word.value.lower() in _SPELLINGS:
            word = word._replace(kind="mark", value=_SPELLINGS[word.value.lower()])
        elif word.mark in ("]", ":") and len(words) > 1 and words[-2].mark in ("[", ":"):
            inner = words[-1]
            is_subscript = len(words) > 2 and words[-3].ends_operand and words[-2].mark == "["
            if type(inner.value) is int and reference[inner.start] != "`":
                words[-1] = inner._replace(kind="mark", value=str(inner.value))
            elif is_subscript and word.mark == "]" and inner.kind not in ("mark", "name"):
                # `['a b']` and `[${key}]` name a field, as in a plain path.
                words[-2] = words[-2]._replace(value=".")
                continue
        words.append(word)
    return words


def _split(reference: str) -> Iterator[Word]:
    position = 2
    while match := _WORD.search(reference, position, len(reference) - 1):
        text, (start, position) = match[0], match.span()
        if match["enclosed"]:
            position = closing(reference, start) or len(reference)
            yield _enclosed(reference[start:position], start)
        elif match["number"]:
            # 01234 is a postcode.
            value = text if re.match(r"-?0\d", text) else _json(text)
            yield Word("literal", value, start, position)
        elif match["name"] in CONSTANTS:
            yield Word("literal", CONSTANTS[text], start, position)
        elif match["name"] or match["field"]:
            yield Word("name", text, start, position)
        else:
            yield Word("mark", _SPELLINGS.get(text, text), start, position)


def _enclosed(text: str, start: int) -> Word:
    quote, inner, end = text[0], text[1:-1], start + len(text)
    if any(token.kind != "escape" for token in scan(text)):
        if quote == "`" and [token.text for token in scan(inner)] != [inner]:
            raise FilterError(f"in {text}, leave out the backticks around the reference.")
        return Word("template", text, start, end)
    inner = unquoted(inner, quote).replace("$${", "${")
    if quote == "`":
        return Word("literal", _json(inner), start, end)
    return Word("quoted" if quote == '"' else "literal", inner, start, end)


def unquoted(inner: str, quote: str) -> str:
    """What the text between two such quotes stands for."""
    if quote == '"':
        try:
            return str(to_json_value(json.loads(f'"{inner}"', strict=False)))
        except ValueError:
            pass
    return inner.replace(f"\\{quote}", quote)


def _json(text: str) -> Any:
    try:
        return to_json_value(json.loads(text))
    except ValueError:
        if text.lstrip()[:1] in ("[", "{", "'", '"'):
            raise FilterError(f"`{text}` is not JSON. Write text as 'text'.") from None
        return text
