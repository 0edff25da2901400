"""Reads the text files of a project."""

from pathlib import Path


def read_text(path: Path) -> str:
    """Return a UTF-8 file's text, without a byte order mark and with Unix line ends. Raise ValueError otherwise."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
    else:
        # UTF-16 with no byte order mark passes for UTF-8 that is full of NULs.
        if "\0" not in text:
            return text
        line = text.count("\n", 0, text.index("\0")) + 1
    raise ValueError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8")


def read_instructions(path: Path) -> str:
    """Return a file's text without the blank end that editors add or drop, which would make a new version."""
    return read_text(path).rstrip()
