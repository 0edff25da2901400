"""Reads the body of an HTTP response as a model should see it: in its own encoding, and never as binary noise."""

import json
import re

from everloop.domain import offload
from everloop.domain.filetypes import media_type_by_signature
from everloop.tools.outbound import Download

_TEXT_SUBTYPES = ("json", "xml", "yaml", "x-yaml", "toml", "javascript", "x-javascript", "x-ndjson", "x-sh", "sql")
_CHARS_ON_LOOP, _SAMPLE_CHARS = 50_000, 4096
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\.")


def text_of(download: Download) -> str | None:
    """Return the body as text, or None if it is binary. Call this through `offload.run`."""
    if len(download.body) > _CHARS_ON_LOOP:
        offload.leave_loop()
    if media_type_by_signature(download.body) or _is_binary(download, text := decode(download)):
        return None
    return with_plain_letters(text) if is_json(download, text) else text


def decode(download: Download) -> str:
    """Decode a body by its byte order mark, its declared charset or, for HTML and XML, the one that it names itself."""
    from w3lib.encoding import html_to_unicode

    is_markup = (download.media_type or "").endswith(("html", "xml"))
    charset = download.charset or ("" if is_markup else "utf-8")
    try:
        return html_to_unicode(f"text/plain; charset={charset}", download.body)[1]
    except (LookupError, ValueError):
        # Python knows some codecs that are not for text, such as `hex`.
        return download.body.decode(errors="replace")


def binary_type(download: Download) -> str:
    """Name the type of a body that is not text."""
    declared = None if _is_declared_text(download) else download.media_type
    return media_type_by_signature(download.body) or declared or "binary data"


def is_json(download: Download, text: str) -> bool:
    """Return whether the text is JSON. PHP calls everything `text/html` unless it is told otherwise."""
    return (download.media_type or "").endswith(("json", "jsonl")) or is_json_text(text)


def is_json_text(text: str) -> bool:
    """Return whether the text is one JSON object or array."""
    try:
        return text.lstrip().startswith(("{", "[")) and json.loads(text) is not None
    except (ValueError, RecursionError):
        return False


def with_plain_letters(json_text: str) -> str:
    """Replace the escapes that JSON does not need. The text is not parsed, so that numbers keep every digit."""
    return _ESCAPES.sub(_unescaped, json_text) if "\\u" in json_text or "\\/" in json_text else json_text


def _unescaped(found: re.Match[str]) -> str:
    if len(escapes := found[0]) == 2:
        return "/" if escapes == "\\/" else escapes
    letters: str = json.loads(f'"{escapes}"')
    # Persian and emoji need the two joiners. Other invisible characters stay escaped, so that they can be seen.
    return "".join(
        json.dumps(char, ensure_ascii=not (char.isprintable() or char in "\xa0\u3000\u200c\u200d"))[1:-1]
        if char in '"\\' or not char.isprintable()
        else char
        for char in letters
    )


def _is_binary(download: Download, text: str) -> bool:
    sample = text[:_SAMPLE_CHARS]
    # About one random byte in ten is a control character. Text may have a stray one.
    if len(_CONTROL.findall(sample)) > max(8, len(sample) / 50):
        return True
    return not _is_declared_text(download) and ("\x00" in sample or sample.count("\ufffd") > len(sample) / 10)


def _is_declared_text(download: Download) -> bool:
    kind, _, subtype = (download.media_type or "").partition("/")
    return kind == "text" or subtype.rpartition("+")[2] in _TEXT_SUBTYPES
