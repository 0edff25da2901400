"""Reads the entries of a tar, tar.gz or zip file, without letting its headers decide how much memory that takes."""

import gzip
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Literal, cast

from everloop.domain.errors import Invalid, TooLarge
from everloop.domain.text import clean

DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, struct.error),
    *(EOFError, ValueError, IndexError, OverflowError, NotImplementedError, RecursionError),
)
"""What the standard library raises for a damaged archive."""

_TAR_HEADER_BYTES = 64 * 1024
_TAR_PADDING_BYTES = 16 * 2**20
_ZIP_INDEX_BYTES = 24 * 2**20
_MAX_LINK_BYTES = 4096
_ZIP_ENCRYPTED, _ZIP_UTF8 = 0x1, 0x800
_ZIP_UNIX, _ZIP_UNICODE_PATH, _DOS_FOLDER = 3, 0x7075, 0x10


@dataclass(frozen=True, slots=True)
class Entry:
    """One entry, as the archive gives it. Read its content before asking for the next."""

    name: str
    kind: Literal["file", "folder", "link", "hard link", "other"]
    mode: int
    size: int = 0
    target: str = ""
    open: Callable[[], IO[bytes] | None] = lambda: None


def entries(file: IO[bytes]) -> Iterator[Entry]:
    """Yield an archive's entries. Its first bytes show its format."""
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    if start in (b"PK\3\4", b"PK\5\6"):
        return _zip_entries(file)
    return _tar_entries(cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb")) if start[:2] == b"\x1f\x8b" else file)


def bad_entry(name: str, reason: str) -> Invalid:
    return Invalid(("body", f"the archive's {clean(name)[:200]!r} {reason}"))


class _Metered:
    """A file from which only `allowance` more bytes may be read."""

    def __init__(self, file: IO[bytes], allowance: int) -> None:
        self._file, self.allowance = file, allowance
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable
        self.last_read = b""

    def read(self, size: int = -1) -> bytes:
        self.last_read = self._file.read(size if 0 <= size <= self.allowance else self.allowance + 1)
        self.allowance -= len(self.last_read)
        if self.allowance < 0:
            raise TooLarge("archive_too_large", "The archive's headers are too large.")
        return self.last_read


def _tar_entries(file: IO[bytes]) -> Iterator[Entry]:
    metered = _Metered(file, _TAR_HEADER_BYTES)
    with tarfile.open(fileobj=cast(IO[bytes], metered), mode="r:", encoding="utf-8") as tar:
        while member := tar.next():
            # tarfile keeps every header, with all of its extended attributes.
            tar.members.clear()  # type: ignore[attr-defined]
            if member.size < 0:
                raise tarfile.ReadError("a size is negative")
            metered.allowance = member.size
            if member.isreg():
                yield Entry(member.name, "file", member.mode, member.size, open=partial(tar.extractfile, member))
            elif member.issym() or member.islnk():
                yield Entry(member.name, "link" if member.issym() else "hard link", member.mode, target=member.linkname)
            else:
                yield Entry(member.name, "folder" if member.isdir() else "other", member.mode)
            metered.allowance = _TAR_HEADER_BYTES
    # tarfile takes a damaged or missing header for the end. Reading on also makes gzip compare its checksum.
    metered.allowance = _TAR_PADDING_BYTES
    if metered.last_read != bytes(tarfile.BLOCKSIZE) or metered.read().strip(b"\0"):
        raise tarfile.ReadError("it does not end where a tar file should")


def _zip_entries(file: IO[bytes]) -> Iterator[Entry]:
    metered = _Metered(file, _ZIP_INDEX_BYTES)
    with zipfile.ZipFile(cast(IO[bytes], metered)) as archive:
        # Entries can overlap, so that the same bytes are read many times over.
        metered.allowance = 2 * file.seek(0, 2)
        for info in archive.infolist():
            name, mode = _zip_name(info), _zip_mode(info)
            if info.flag_bits & _ZIP_ENCRYPTED or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise bad_entry(name, "is encrypted, or is compressed by a method other than deflate")
            if info.header_offset < 0:
                raise zipfile.BadZipFile("an entry starts before the file does")
            if name.endswith("/") or stat.S_ISDIR(mode) or info.external_attr & _DOS_FOLDER:
                yield Entry(name, "folder", mode or 0o755)
            elif stat.S_ISLNK(mode):
                with archive.open(info) as link:
                    yield Entry(name, "link", mode, target=link.read(_MAX_LINK_BYTES).decode(errors="surrogateescape"))
            else:
                yield Entry(name, "file", mode or 0o644, info.file_size, open=partial(archive.open, info))


def _zip_mode(info: zipfile.ZipInfo) -> int:
    """Return an entry's Unix mode, or 0. Windows has attributes of its own in those bits, as for OneDrive's files."""
    mode = info.external_attr >> 16
    return mode if info.create_system == _ZIP_UNIX or stat.S_IFMT(mode) else 0


def _zip_name(info: zipfile.ZipInfo) -> str:
    """Return an entry's name as it was meant. macOS writes UTF-8 without saying so, and PowerShell writes `\\`."""
    name = info.filename
    if not info.flag_bits & _ZIP_UTF8:
        with suppress(UnicodeError):
            stored = name.encode("cp437")
            name = (_unicode_path(info.extra, stored) or stored).decode()
    return name.replace("\\", "/")


def _unicode_path(extra: bytes, stored_name: bytes) -> bytes | None:
    """Return the UTF-8 name that some tools add to one in a legacy code page. Python reads it only from 3.12 on."""
    start = struct.pack("<BI", 1, zlib.crc32(stored_name))
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        field, extra = extra[4 : 4 + size], extra[4 + size :]
        if kind == _ZIP_UNICODE_PATH and field.startswith(start):
            return field.removeprefix(start)
    return None
