"""Detects a file's media type, and whether the file is text.

Clients guess the type from the file's name and are often wrong, so the bytes are checked too.
"""

import mimetypes
import re
from pathlib import PurePosixPath

from everloop.domain.text import clean

UNKNOWN = "application/octet-stream"
MEDIA_TYPE_PATTERN = r"^[a-z0-9.+-]{1,100}/[a-z0-9.+_-]{1,150}$"

# Clients send these when they do not know the type.
_UNTYPED = ("", UNKNOWN, "application/x-www-form-urlencoded")
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "audio/wav": rb"(?s)RIFF....WAVE",
    "application/pdf": rb"%PDF-",
}
# Models accept these types as binary, even when the bytes are all ASCII, as a PDF's can be.
_NEVER_TEXT = (*_SIGNATURES, "audio/x-wav", "audio/wave", "audio/mpeg", "audio/mp3")
_TEXT_TYPE = re.compile(r"text/.*|application/(.*\+|x-)?(json|jsonl|ndjson|xml|yaml|toml|sql|sh|javascript)")
# `.ts` is left out because it also names a video.
_TEXT_SUFFIXES = frozenset(
    """.txt .text .log .md .markdown .rst .tex .csv .tsv .json .jsonl .ndjson .yaml .yml .toml .ini .cfg .conf .env
    .properties .xml .html .htm .css .srt .vtt .sql .sh .bat .ps1 .py .js .mjs .jsx .tsx .vue .java .kt .c .h .cc .cpp
    .hpp .cs .go .rs .rb .php .pl .lua .r .swift .diff .patch""".split()  # noqa: SIM905
)
# Text has no control characters but tab, line feed, form feed, carriage return and escape.
_CONTROL_BYTES = bytes(set(range(32)) - set(b"\t\n\f\r\x1b"))
_MAX_CONTROL_SHARE = 0.4


def media_type_by_signature(data: bytes) -> str | None:
    """Return the media type that the file's first bytes identify, or None."""
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, data)), None)


def media_type_of(filename: str, declared: str, data: bytes) -> str:
    """Return a file's media type, judging by its declared type, its name and its first bytes."""
    media_type = declared.partition(";")[0].strip().lower()
    if media_type in _UNTYPED or media_type.endswith("/*"):
        media_type = _guess_from_name(filename, data) or media_type_by_signature(data) or UNKNOWN
    # A provider refuses a JPEG that is declared as a PNG.
    return (media_type.startswith("image/") and media_type_by_signature(data)) or media_type


def with_suffix(name: str, declared: str, data: bytes) -> str:
    """Return the name with the usual suffix of the file's type, unless it has a suffix or the type has none."""
    media_type = media_type_of(name, declared, data)
    is_complete = PurePosixPath(name).suffix or media_type == UNKNOWN
    return name if is_complete else name + (mimetypes.guess_extension(media_type) or "")


def decode_text(filename: str, media_type: str, data: bytes) -> str | None:
    """Return the file's text, or None if it is binary. Raise ValueError if it is declared as text but is not UTF-8."""
    if media_type in _NEVER_TEXT:
        return None
    is_declared_text = _TEXT_TYPE.fullmatch(media_type) or _has_text_suffix(filename)
    try:
        text = data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        if is_declared_text:
            raise ValueError(f"a text file must be in UTF-8, and byte {error.start} is not") from None
        return None
    controls = len(data) - len(data.translate(None, _CONTROL_BYTES))
    if not is_declared_text:
        return None if controls else text
    # UTF-16 with no byte order mark can pass for UTF-8 in which every other byte is a control character.
    if controls > len(data) * _MAX_CONTROL_SHARE:
        raise ValueError("a text file must be in UTF-8, and this is full of control bytes, as UTF-16 is")
    return clean(text)


def _guess_from_name(filename: str, data: bytes) -> str | None:
    guess = mimetypes.guess_type(filename)[0]
    # Python's table calls `table.csv.gz` text, and on some systems a `.ts` video too.
    is_wrong = guess and _TEXT_TYPE.fullmatch(guess) and b"\0" in data
    return None if is_wrong else guess


def _has_text_suffix(filename: str) -> bool:
    return PurePosixPath(filename).suffix.lower() in _TEXT_SUFFIXES
