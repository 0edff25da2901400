"""Converts the MCP SDK's results and exceptions to our own `Result` and `ServerError`."""

from dataclasses import replace
from urllib.parse import unquote, urlsplit

from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from everloop.domain.call import Result
from everloop.domain.errors import describe_error
from everloop.domain.file import decode_file_data
from everloop.domain.filetypes import with_suffix
from everloop.domain.reply_files import refusal_label
from everloop.domain.text import clean, shorten
from everloop.tools.images import decode_image, result_with_images
from everloop.tools.mcp.errors import NotRun, ServerError, SessionLost
from everloop.tools.mcp.structured import added_text
from everloop.tools.mcp.transports import REQUEST_REJECTED, TransportFailure
from everloop.tools.plugin_types import File, Image
from everloop.tools.response_text import is_json_text, with_plain_letters

MAX_RESULT_CHARS = 1_000_000

# "Invalid params" and "method not found" prove nothing. A server may give the first for a result that misses its
# schema, and a tool that has begun its work may pass on either from a request of its own.
_NOT_RUN_CODES = (REQUEST_REJECTED, types.HEADER_MISMATCH)


def convert_result(response: types.CallToolResult) -> Result:
    """Convert a server's response to the text and images that the model sees, truncating very long text."""
    return _result_of([_image_of(block) or _text_of(block) for block in response.content], response)


def convert_with_files(response: types.CallToolResult, tool: str, files: list[File]) -> Result:
    """Like `convert_result`, but put each resource, image and recording in `files`, out of the model's sight."""
    if response.is_error:
        return convert_result(response)
    pieces: list[str | Image] = []
    files.clear()
    for block in response.content:
        try:
            if file := _file_of(block, tool):
                files.append(file)
            else:
                pieces.append(_text_of(block))
        except ValueError as error:
            pieces.append(refusal_label(str(error)))
    return _result_of(pieces or ["Done."] * bool(files), response)


def _file_of(block: types.ContentBlock, tool: str) -> File | None:
    match block:
        case types.ImageContent() | types.AudioContent():
            name, declared, data = tool, block.mime_type, decode_file_data(block.data)[1]
        case types.EmbeddedResource(resource=resource):
            address = urlsplit(str(resource.uri))
            name = unquote((address.netloc + address.path).rpartition("/")[2]) or tool
            if isinstance(resource, types.TextResourceContents):
                declared, data = resource.mime_type or "", clean(resource.text).encode()
            else:
                declared, data = resource.mime_type or "", decode_file_data(resource.blob)[1]
        case _:
            return None
    return File.from_outside(with_suffix(name, declared, data), data, declared)


def _result_of(pieces: list[str | Image], response: types.CallToolResult) -> Result:
    if (data := response.structured_content) is not None and (added := added_text(data, response.content)):
        pieces.append(added)
    result = result_with_images(pieces, response.is_error)
    text = result.text or "The tool returned nothing."
    if len(text) > MAX_RESULT_CHARS:
        text = f"{text[:MAX_RESULT_CHARS]}\n<cut: the result is over {MAX_RESULT_CHARS} characters>"
    return replace(result, text=text)


def classify_error(error: BaseException) -> ServerError:
    """Convert any error to a ServerError. It is a NotRun only if the request certainly did not run."""
    match error:
        case BaseExceptionGroup():
            return classify_error(error.exceptions[0])
        case ServerError():
            return error
        case SessionNotFoundError():
            return SessionLost(_shorten_message(error.message))
        case ConnectionClosedError(__cause__=TransportFailure() as cause) | (TransportFailure() as cause):
            return (ServerError if cause.sent else NotRun)(_shorten_message(str(cause)))
        case MCPError(code=types.UNSUPPORTED_PROTOCOL_VERSION):
            return SessionLost(_shorten_message(error.message))
        case MCPError():
            return (NotRun if error.code in _NOT_RUN_CODES else ServerError)(_shorten_message(error.message))
        case ValidationError():
            return ServerError("Its answer does not follow the protocol")
        case _:
            return ServerError(_shorten_message(describe_error(error)))


def _shorten_message(message: str) -> str:
    return shorten(message, 2000).rstrip(".")


def _image_of(block: types.ContentBlock) -> Image | None:
    match block:
        case types.ImageContent(data=data) | types.EmbeddedResource(resource=types.BlobResourceContents(blob=data)):
            return decode_image(data)
    return None


def _unescaped(text: str) -> str:
    """Many servers answer with Python's `json.dumps`, which makes text in other alphabets six times as long."""
    may_be_escaped = len(text) <= MAX_RESULT_CHARS and "\\u" in text
    return with_plain_letters(text) if may_be_escaped and is_json_text(text) else text


def _text_of(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return _unescaped(block.text)
        case types.ResourceLink():
            return f"<link to {block.name}: {block.uri}>"
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"<resource {resource.uri}>\n{resource.text}"
        case types.EmbeddedResource(resource=resource):
            return f"<resource {resource.uri}, {resource.mime_type or 'binary'}: not shown>"
        case _:
            return f"<{block.type}, {block.mime_type}: not shown>"
