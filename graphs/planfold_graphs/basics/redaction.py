"""Masking secrets in text that a person, a log or a model will see."""

import re
from collections.abc import Iterable

# Shorter keys, such as "ollama", are placeholders that also occur inside innocent words.
_REAL_KEY_LENGTH = 8
_KEY_LIKE = re.compile(r"\bsk-[\w*.-]{6,}|(?<=Bearer )[\w*.=+/-]{8,}|(?<=://)[^/\s@]+(?=@)")


def redact(text: str, secrets: Iterable[str], *, inside_words: bool = False) -> str:
    """Mask `secrets`, and what looks like a key. A short one must stand alone, by default."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        if inside_words or len(secret) >= _REAL_KEY_LENGTH:
            text = text.replace(secret, "***")
        else:
            text = re.sub(rf"(?<![\w.-]){re.escape(secret)}(?![\w-]|\.\w)", "***", text)
    return _KEY_LIKE.sub("***", text)
