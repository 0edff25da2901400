"""Converting between our content parts and the media type and URL by which UI protocols refer to a file."""

import re
from typing import NamedTuple

from everloop.domain import file
from everloop.domain.file import Upload
from everloop.domain.jsontext import Json

_OWN_PATH = re.compile(r"(?:/[^/]+)*?/v1/sessions/[^/]+/files/([^/]+)")
_OWN_LINK = re.compile(r"https?:/(?:/[^/]+)+?/v1/downloads/[^/]+/[^/]+/(file_[0-9a-f]+)\?expires=[^/]*")


class FileLink(NamedTuple):
    media_type: str
    url: str
    filename: str | None = None


def media_part(media_type: str, url: str, filename: str | None = None) -> Json:
    """Turn a media type and a URL into a content part. Nothing is fetched: only an image may be a web link."""
    if upload := _OWN_PATH.fullmatch(url) or _OWN_LINK.fullmatch(url):
        return {"type": "file", "file": {"file_id": upload[1]}}
    is_link = url.startswith(("http://", "https://"))
    if media_type.lower().startswith("image/") and (is_link or media_type == "image/*"):
        return {"type": "image_url", "image_url": {"url": url}}
    if is_link:
        raise ValueError("give a file that is not an image as base64 data, or upload it to the session")
    type_in_url, data = file.decode_file_data(url)
    return Upload.from_bytes(filename, media_type or type_in_url, data).as_part()


def file_link(root_path: str, session_id: str, part: Json) -> FileLink:
    """Turn a content part into a media type and a URL. `root_path` is the prefix below which the API is served."""
    inner, media_type = part[part["type"]], file.media_type(part)
    if part["type"] == "image_url":
        return FileLink(media_type or "image/*", inner["url"])
    media_type = media_type or "application/octet-stream"
    if upload_id := file.upload_id(part):
        return FileLink(media_type, f"{root_path}/v1/sessions/{session_id}/files/{upload_id}", inner.get("filename"))
    data = inner.get("file_data") or inner["data"]
    return FileLink(
        media_type, data if data.startswith("data:") else f"data:{media_type};base64,{data}", inner.get("filename")
    )
