"""The response that carries a file's bytes, for each route that downloads one."""

from typing import Any
from urllib.parse import quote

from fastapi import Response

from everloop.api.problems import documented
from everloop.domain.errors import NotFound
from everloop.domain.file import Upload

BYTES = {"type": "string", "format": "binary"}
# Some generators of clients know bytes only by the first of these types.
_CONTENT = {"application/octet-stream": {"schema": BYTES}, "*/*": {"schema": BYTES}}
DOCUMENTED: dict[int | str, dict[str, Any]] = {200: {"content": _CONTENT}, **documented(NotFound)}


def as_download(upload: Upload) -> Response:
    """Tell a browser to save the file. It may be a page or a script, and must never run as one of ours."""
    headers = {
        "Content-Type": upload.media_type,
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(upload.filename, safe='')}",
        "Content-Security-Policy": "sandbox",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "private, no-store",
    }
    return Response(upload.data, headers=headers)
