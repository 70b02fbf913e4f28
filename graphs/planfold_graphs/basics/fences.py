"""Markdown's code fences, which models put around JSON and code that a program is to read."""

import re

_OPENING = re.compile(r"^ {0,3}(`{3,}+|~{3,}+)[ \t]*+[\w+#.-]*+[ \t]*+\r?\n", re.MULTILINE)
_ON_ONE_LINE = re.compile(r"```(?:(?:json|sql|python)\s)?([^`\n]+)```", re.IGNORECASE)


def unfenced(text: str, *, amid_words: bool = False) -> str:
    """What is inside the fence, if `text` is one fenced block or, `amid_words`, holds only one."""
    if "```" not in text and "~~~" not in text:
        return text
    if whole := _ON_ONE_LINE.fullmatch(text.strip()):
        return whole[1].strip()
    if not (opening := _OPENING.search(text)):
        return text
    closing = re.compile(rf"(?<![`~]){opening[1]}[`~]*+[ \t]*+\r?$", re.MULTILINE)
    if not (end := closing.search(text, opening.end())):
        return text
    around = text[: opening.start()] + text[end.end() :]
    if _OPENING.search(around) if amid_words else around.strip():
        return text
    return text[opening.end() : end.start()].strip("\r\n").rstrip()
