"""A reply's files for OpenAI's clients, which know a file only as an annotation of the reply's text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from everloop.domain.jsontext import Json
from everloop.domain.reply_files import ReplyFile
from everloop.features.files.dependencies import Links

# Markdown lets a backslash make any of these plain. `$` starts a formula in many chat clients.
_MARKUP = re.compile(r"[\\`*_\[\]<>&~$|]")


@dataclass(frozen=True, slots=True)
class Citation:
    """A file and its link, with the span of `FilesCited.text` that shows it."""

    file: ReplyFile
    url: str
    start: int
    end: int

    def in_response(self, offset: int) -> Json:
        return self.file.as_container_citation(offset + self.start, offset + self.end)

    def in_completion(self, offset: int) -> Json:
        span = {"start_index": offset + self.start, "end_index": offset + self.end}
        return {"type": "url_citation", "url_citation": {"url": self.url, "title": self.file.filename, **span}}


@dataclass(frozen=True, slots=True)
class FilesCited:
    """Cites files in the text that was sent last, which is `text`."""

    text: str
    citations: list[Citation]

    @classmethod
    def of(cls, files: Sequence[ReplyFile], links: Links, as_markdown: bool) -> "FilesCited":
        """With `as_markdown`, the text has a paragraph with a link for each file. Otherwise it is empty."""
        text, citations = "", []
        for file in files:
            url = links.to(file.session_id, file.id).url
            name = _MARKUP.sub(r"\\\g<0>", file.filename)
            start = len(text := text + "\n\n" * bool(text))
            text += f"[{name}]({url})" * as_markdown
            citations.append(Citation(file, url, start, len(text)))
        return cls(text, citations)
