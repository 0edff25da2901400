"""Finds the images in what a tool returned, and builds a result that carries them to the model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from io import IOBase
from typing import Any

from everloop.context.media_tokens import image_size
from everloop.domain.call import Result
from everloop.domain.file import Upload, decode_file_data
from everloop.domain.jsontext import Json, dump
from everloop.domain.plain_values import plain
from everloop.domain.text import clean
from everloop.tools.plugin_types import Image

# Claude refuses an image that is over 5 MB as base64, or over 8,000 pixels on a side.
MAX_BYTES, MAX_SIDE = 3_750_000, 8000
MAX_IMAGES = 8


def result_with_images(pieces: Sequence[str | Image], is_error: bool = False) -> Result:
    """Build a result from text and images, in their order.

    Each image leaves a label in the result's text, which is all that hooks and text-only models see of it. An image
    that cannot be sent is replaced by the reason.
    """
    lines: list[str] = []
    parts: list[Json] = []
    for piece in pieces:
        if isinstance(piece, str):
            lines.append(piece)
        elif reason := _reason_not_shown(piece, len(parts)):
            lines.append(f"<image not shown: {reason}>")
        else:
            # The guard against repeated calls compares texts, so different images need different labels.
            name, media_type = sha256(piece.data).hexdigest()[:8], piece.media_type or ""
            lines.append(f"<image {name}>")
            parts.append(Upload(name, media_type, piece.data).as_part())
    return replace(Result.of("\n".join(lines), is_error), parts=parts or None)


def result_of_output(output: Any) -> Result:
    """Build a result from a Python tool's return value. A value that holds no image becomes text or JSON."""
    if image := _as_image(output):
        return result_with_images([image])
    if isinstance(output, dict):
        items = [item for key, value in output.items() for item in (f"{key}:", *_as_list(value))]
    else:
        items = _as_list(output)
    images = [_as_image(item) for item in items]
    if not any(images):
        return _as_result(output)
    return result_with_images([image or _as_text(item) for image, item in zip(images, items, strict=True)])


def decode_image(encoded: str) -> Image | None:
    """Decode a data URL or base64 text. Return None unless it holds an image that models accept."""
    with suppress(ValueError):
        return image if (image := Image(decode_file_data(encoded)[1])).media_type else None
    return None


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _as_image(item: Any) -> Image | None:
    match item:
        case Image():
            return item
        case bytes() | bytearray() | memoryview():
            return image if (image := Image(bytes(item))).media_type else None
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return decode_image(url)
        case {"type": "input_image", "image_url": str(url)}:
            return decode_image(url)
        case {"type": "image", "data": str(data)} | {"type": "image", "source": {"data": str(data)}}:
            return decode_image(data)
        # MCP's types are matched by shape, because importing its SDK takes long. A table's `type` may be a column.
        case object(type=str("image"), data=str(data)):
            return decode_image(data)
        case object(to_image_content=convert) if callable(convert):
            return _as_image(convert())
        # Pillow's images offer this to notebooks.
        case object(_repr_png_=convert) if callable(convert):
            return _as_image(convert())
    return None


def _as_text(item: Any) -> str:
    match item:
        case {"type": "text" | "input_text", "text": str(text)} | object(type=str("text"), text=str(text)):
            return text
    return _as_result(item).text


def _as_result(value: Any) -> Result:
    """Write a value as JSON, unless it is text or the bytes of a text."""
    data = plain(value)
    is_quoted = isinstance(data, str) and not isinstance(value, str | bytes | bytearray | IOBase)
    return Result.of(dump(clean(data))) if is_quoted else Result.of_value(data)


def _reason_not_shown(image: Image, images_so_far: int) -> str | None:
    if not image.media_type:
        return "it is not PNG, JPEG, GIF or WebP"
    if len(image.data) > MAX_BYTES:
        return f"it is over {MAX_BYTES} bytes"
    if not (size := image_size(image.data)):
        return "it is damaged"
    if max(size) > MAX_SIDE:
        return f"it is over {MAX_SIDE} pixels on a side"
    return f"a result holds at most {MAX_IMAGES} images" if images_so_far >= MAX_IMAGES else None
