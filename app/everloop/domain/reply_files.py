"""The files that tools and children attach to a reply, for the user to download.

Their bytes are stored like any upload. No content part refers to them, so they never enter a prompt. The model reads
only a label for each.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from everloop.domain.text import clean

MAX_FILE_BYTES = 20 * 2**20
MAX_FILES = 100
MAX_TOTAL_BYTES = 32 * 2**20
TOO_LARGE = f"a file may have at most {MAX_FILE_BYTES // 2**20} MB"
TOO_MANY = f"a reply may have at most {MAX_FILES} files, with {MAX_TOTAL_BYTES // 2**20} MB in all"

_MAX_NAME_CHARS, _MAX_SUFFIX_CHARS = 255, 16
# The controls that turn the direction of text could make `fdp.exe` look like `exe.pdf`.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+")


@dataclass(frozen=True, slots=True)
class ReplyFile:
    """Describes a stored file that is attached to a reply."""

    id: str
    filename: str
    media_type: str
    size: int
    session_id: str = ""
    """The public id of the session that holds the file. It is set when a send gets the file."""

    @property
    def url(self) -> str:
        return f"/v1/sessions/{self.session_id}/files/{self.id}"

    @property
    def label(self) -> str:
        return f"<attached to your reply, for the user to download: {self.filename}, {self.size:,} bytes>"

    def as_container_citation(self, start: int, end: int) -> dict[str, str | int]:
        """Return the file as an annotation of a text in OpenAI's Responses API."""
        file = {"container_id": self.session_id, "file_id": self.id, "filename": self.filename}
        return {"type": "container_file_citation", **file, "start_index": start, "end_index": end}


def safe_filename(name: str) -> str:
    """Return a name of one line that is no path, so that a client can save the file under it."""
    name = re.sub(r"[/\\]", "_", _UNPRINTABLE.sub(" ", clean(name))).strip(". ") or "file"
    if len(name) <= _MAX_NAME_CHARS:
        return name
    return name[: _MAX_NAME_CHARS - _MAX_SUFFIX_CHARS] + name[-_MAX_SUFFIX_CHARS:]


def fits(sizes: Sequence[int]) -> bool:
    """Return whether one reply may have files of these sizes."""
    return len(sizes) <= MAX_FILES and sum(sizes) <= MAX_TOTAL_BYTES


def refusal_label(reason: str) -> str:
    """Return the line that tells the model why the user does not get a file."""
    return f"<not attached: {reason}>"


def with_labels(text: str, labels: Iterable[str]) -> str:
    return "\n".join(filter(None, (text, *labels)))


def without_labels(text: str, files: Iterable[ReplyFile]) -> str:
    labels = {file.label for file in files}
    return "\n".join(line for line in text.split("\n") if line not in labels) if labels else text
