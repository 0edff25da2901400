"""Building AG-UI messages from a send, with the same ids that its streamed events have."""

from collections.abc import Iterator

from everloop.domain.event import Channel
from everloop.domain.jsontext import Json
from everloop.domain.reply_files import ReplyFile
from everloop.features.chats.request import SendWithMessages, message_id, send_index_of
from everloop.features.files.dependencies import Links
from everloop.protocols import translation
from everloop.protocols.media import file_link
from everloop.protocols.pieces import FilesAttached, Piece, RoundStarted, Text, TextRetracted, ToolCalled, ToolReturned


class Thread:
    """The messages that a client builds from one send's events."""

    def __init__(self, send_index: int, links: Links, round_: int = 0) -> None:
        self._send_index, self._links, self._round = send_index, links, round_
        self._messages: dict[str, Json] = {}
        self._texts: dict[str, list[str]] = {}

    def id(self, channel: Channel = "text") -> str:
        """Return the id of the current round's text or reasoning message."""
        return message_id(self._send_index, f"{channel}-{self._round}")

    def result_id(self, call_id: str) -> str:
        return message_id(self._send_index, call_id)

    def metadata(self) -> Json:
        """Return the metadata of the current round's message. It lists the files, since its content is only text."""
        metadata: Json = self._messages[self.id()]["metadata"]
        return metadata

    def add(self, piece: Piece) -> None:
        """Update the messages with the next piece of the reply."""
        match piece:
            case RoundStarted(round_):
                self._round = round_
            case Text(channel, text):
                self._texts.setdefault(self._message(channel)["id"], []).append(text)
            case TextRetracted():
                self._messages.pop(self.id("text"), None)
                self._texts.pop(self.id("text"), None)
                # A client keeps the reasoning that a snapshot leaves out, so this is emptied instead.
                self._texts[self.id("reasoning")] = []
            case ToolCalled():
                call = {
                    "id": piece.id,
                    "type": "function",
                    "function": {"name": piece.name, "arguments": piece.arguments},
                }
                self._message("text").setdefault("toolCalls", []).append(call)
            case FilesAttached(files):
                self._message("text")["metadata"] = {"files": [self._described(file) for file in files]}
            case ToolReturned():
                id_ = self.result_id(piece.call_id)
                error = {"error": piece.text} if piece.is_error else {}
                self._messages[id_] = {"id": id_, **result_fields(piece), **error}

    def messages(self) -> list[Json]:
        return [
            message | {"content": "".join(self._texts[id_])} if id_ in self._texts else message
            for id_, message in self._messages.items()
        ]

    def _described(self, file: ReplyFile) -> Json:
        url = self._links.to(file.session_id, file.id).url
        return {"id": file.id, "filename": file.filename, "mimeType": file.media_type, "size": file.size, "url": url}

    def _message(self, channel: Channel) -> Json:
        role = "assistant" if channel == "text" else "reasoning"
        return self._messages.setdefault(self.id(channel), {"id": self.id(channel), "role": role})


def result_fields(result: ToolReturned) -> Json:
    """Return what a result's event and its message share. The event has no field for an error, so both get metadata."""
    metadata = {"metadata": {"outcome": result.outcome}} if result.outcome else {}
    return {"role": "tool", "toolCallId": result.call_id, "content": result.text, **metadata}


def round_of(id_: object, send_index: int) -> int:
    """Return the round that a message id names, or 0 if the message is not a reply of that send."""
    return int(str(id_).rpartition("-")[2]) if send_index_of(id_, "(?:text|reasoning)-[0-9]{1,9}") == send_index else 0


def stored(exchange: SendWithMessages, root_path: str, links: Links) -> Iterator[Json]:
    """Yield a stored send's inputs and reply as AG-UI messages."""
    session_id = exchange.send.public_session_id
    for user_input in exchange.inputs:
        parts = [part if part["type"] == "text" else _media(root_path, session_id, part) for part in user_input.content]
        is_text = all(part["type"] == "text" for part in parts)
        content = "".join(part["text"] for part in parts) if is_text else parts
        yield {"id": user_input.client_id, "role": "user", "content": content}
    thread = Thread(exchange.send.index, links)
    for piece in translation.stored(exchange):
        thread.add(piece)
    yield from thread.messages()


def _media(root_path: str, session_id: str, part: Json) -> Json:
    link = file_link(root_path, session_id, part)
    kind = {"image_url": "image", "input_audio": "audio"}.get(part["type"], "document")
    return {"type": kind, "source": {"type": "url", "value": link.url, "mimeType": link.media_type}}
