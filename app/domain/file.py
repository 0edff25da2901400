"""An upload, and the content part that it stands for."""

import re
import secrets
from base64 import b64encode
from dataclasses import dataclass, field
from datetime import datetime

from app.domain.clock import now
from app.domain.jsontext import Json
from app.domain.model import Medium
from app.domain.text import clean

MEDIA_TYPE = r"^[a-z0-9.+-]{1,100}/[a-z0-9.+_-]{1,150}$"

_MEDIUM_OF_PART: dict[str, Medium] = {"image_url": "image", "input_audio": "audio", "file": "file"}
_AUDIO_FORMATS = {"mpeg": "mp3", "x-wav": "wav", "wave": "wav"}


@dataclass(frozen=True, slots=True)
class Upload:
    filename: str
    media_type: str
    data: bytes
    id: str = field(default_factory=lambda: f"file_{secrets.token_hex(12)}")
    created_at: datetime = field(default_factory=now)

    @property
    def size(self) -> int:
        return len(self.data)

    @property
    def is_text(self) -> bool:
        return self.media_type.startswith("text/") or self.media_type == "application/json"

    def as_part(self) -> Json:
        kind, _, format_ = self.media_type.partition("/")
        if self.is_text:
            return {"type": "text", "text": f"{self.filename}:\n{clean(self.data.decode('utf-8-sig', 'replace'))}"}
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


def medium(part: Json) -> Medium | None:
    return _MEDIUM_OF_PART.get(part["type"])


def media_type(part: Json) -> str | None:
    """None where the part does not say, as with a URL."""
    inner = part.get(part["type"])
    if not isinstance(inner, dict):
        return None
    if part["type"] == "input_audio":
        return f"audio/{inner['format']}"
    found = re.match(r"data:([^;,]+)", inner.get("url") or inner.get("file_data") or "")
    return found[1].lower() if found else None


def upload_id(part: Json) -> str | None:
    return part["file"].get("file_id") if part["type"] == "file" else None
