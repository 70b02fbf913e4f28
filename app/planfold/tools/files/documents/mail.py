"""The text of a saved mail."""

from email import message_from_bytes, policy
from typing import Any

from planfold.text import declared_encoding, decode_text
from planfold.tools.files.documents.html import html_text
from planfold.tools.files.folder import File

_PACKING = "Content-Transfer-Encoding"
_HEADERS = ("From", "To", "Cc", "Date", "Subject")


def read_mail(file: File, notes: list[str]) -> str:
    return _text(message_from_bytes(file.path.read_bytes(), policy=policy.default), file, notes)


def _text(part: Any, file: File, notes: list[str]) -> str:
    texts = ["\n".join(f"{name}: {part[name]}" for name in _HEADERS if part[name])]
    if part.get_content_type() == "multipart/alternative":
        # The last is the richest, and only HTML shows what is struck out.
        inner = part.get_payload()
        inner = [one for one in inner if one.get_content_subtype() != "calendar"] or inner
        texts.append(_text(inner[-1], file, notes))
    elif part.is_multipart():
        texts += [_text(inner, file, notes) for inner in part.get_payload()]
    elif part.get_content_maintype() == "text" and not part.is_attachment():
        if packing := part[_PACKING]:  # with a space after its name, it would be left packed
            part.replace_header(_PACKING, packing.strip())
        encoding = declared_encoding(part.get_content_charset()) or file.encoding
        text = decode_text(part.get_payload(decode=True), file.name, encoding, "replace")
        texts.append(html_text(text) if part.get_content_subtype() == "html" else text)
    elif name := part.get_filename():
        notes.append(f"Its attachment {name[:100]!r} was not read. Save that into the folder.")
    return "\n\n".join(filter(None, map(str.strip, texts)))
