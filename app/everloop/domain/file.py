"""Uploaded files, and helpers for the content parts that carry files, images and audio.

A content part is one item of a message's content, as a dict in the format of OpenAI's Chat Completions API.
"""

import re
import secrets
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from datetime import datetime

from w3lib.url import parse_data_uri

from everloop.domain.clock import now
from everloop.domain.filetypes import MEDIA_TYPE_PATTERN, decode_text, media_type_of
from everloop.domain.jsontext import Json
from everloop.domain.model import Medium
from everloop.domain.text import clean

MAX_ATTACHMENTS = 1000
"""The most files, images and recordings that one input may have."""
MAX_ATTACHED_BYTES = 32 * 2**20
"""The most bytes of files in one input or one prompt. A file counts each time that it is named."""
TOKEN_ESTIMATE_KEY = "tokens"
"""The key under which a part holds its estimated tokens while a prompt is built. It is never stored or sent."""

_MEDIUM_OF_PART: dict[str, Medium] = {"image_url": "image", "input_audio": "audio", "file": "file"}
_AUDIO_FORMATS = {"mpeg": "mp3", "x-wav": "wav", "wave": "wav"}


@dataclass(frozen=True, slots=True)
class Upload:
    """A file that belongs to a session."""

    filename: str
    media_type: str
    data: bytes
    id: str = field(default_factory=lambda: f"file_{secrets.token_hex(12)}")
    created_at: datetime = field(default_factory=now)
    hidden: bool = False
    """Whether the file is part of an event, or of a tool result, that end users may not see."""

    @classmethod
    def from_bytes(cls, filename: str | None, declared_type: str, data: bytes) -> "Upload":
        """Validate a file and detect its media type. Raise ValueError with the cause if it cannot be used."""
        if not data:
            raise ValueError("the file is empty")
        filename = clean(filename or "upload")[:255]
        upload = cls(filename, media_type_of(filename, declared_type, data), data)
        if not re.fullmatch(MEDIA_TYPE_PATTERN, upload.media_type):
            raise ValueError("its Content-Type cannot be read; give a media type such as image/png")
        upload.text()
        return upload

    @property
    def size(self) -> int:
        return len(self.data)

    def text(self) -> str | None:
        """Return the file's text, or None if it is binary. Raise ValueError for text that is not UTF-8."""
        try:
            return decode_text(self.filename, self.media_type, self.data)
        except ValueError as error:
            raise ValueError(f"{self.filename}: {error}") from None

    def as_reference(self) -> Json:
        """Return a content part that refers to the file by its id."""
        return {"type": "file", "file": {"file_id": self.id, "filename": self.filename}}

    def as_part(self) -> Json:
        """Return a content part that contains the file itself, as text or base64."""
        kind, _, format_ = self.media_type.partition("/")
        if (text := self.text()) is not None:
            return {"type": "text", "text": f"{self.filename}:\n{text}"}
        encoded = b64encode(self.data).decode()
        if kind == "audio":
            return {
                "type": "input_audio",
                "input_audio": {"data": encoded, "format": _AUDIO_FORMATS.get(format_, format_)},
            }
        url = f"data:{self.media_type};base64,{encoded}"
        if kind == "image":
            return {"type": "image_url", "image_url": {"url": url}}
        return {"type": "file", "file": {"filename": self.filename, "file_data": url}}


@dataclass(frozen=True, slots=True)
class UploadSample:
    """What can be known of an upload without reading all of it."""

    start: Upload
    """The upload with only its first bytes, which show whether it is text."""
    size: int


def decode_file_data(source: str) -> tuple[str, bytes]:
    """Return the media type and the bytes of a data URL. For bare base64, the media type is empty."""
    try:
        if not source.startswith("data:"):
            return "", b64decode("".join(source.split()), validate=True)
        url = parse_data_uri(source.encode())
    except ValueError:
        raise ValueError("the file's data is not base64 or a data URL") from None
    return "" if source.startswith(("data:;", "data:,")) else url.media_type, url.data


def inline_upload(part: Json) -> Upload | None:
    """Return the file that is embedded in a content part, or None. Raise ValueError if it cannot be used."""
    match part:
        case {"file": {"file_data": str(source)} as file} if source:
            return Upload.from_bytes(file.get("filename"), *decode_file_data(source))
        case {"image_url": {"url": str(source)}} if source.startswith("data:"):
            return Upload.from_bytes("image", *decode_file_data(source))
        case {"input_audio": {"data": str(source), "format": str(format_)}}:
            return Upload.from_bytes("audio", f"audio/{format_}", decode_file_data(source)[1])
    return None


def medium(part: Json) -> Medium | None:
    """Return the kind of media in a part: `image`, `audio` or `file`. Return None for text."""
    return _MEDIUM_OF_PART.get(part["type"])


def media_type(part: Json) -> str | None:
    """Return the media type that a part declares, or None if it has none, as with a link."""
    inner = part.get(part["type"])
    if not isinstance(inner, dict):
        return None
    if part["type"] == "input_audio":
        return f"audio/{inner['format']}"
    found = re.match(r"data:([^;,]+)", inner.get("url") or inner.get("file_data") or "")
    return found[1].lower() if found else None


def is_link(part: Json) -> bool:
    """Return whether the part is an image URL that the provider has to fetch."""
    return part["type"] == "image_url" and not part["image_url"]["url"].startswith("data:")


def upload_id(part: Json) -> str | None:
    """Return the id of the upload that a part refers to, or None."""
    return part["file"].get("file_id") if part["type"] == "file" else None
