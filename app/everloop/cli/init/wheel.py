"""Packs the installed Everloop as a wheel, for a project to keep.

Everloop is not on PyPI, where anyone may take its name. The place that it was installed from may be a local folder or a
private repository, which a colleague's machine and a Docker build cannot reach.
"""

import csv
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from hashlib import sha256
from importlib.metadata import distribution
from importlib.util import find_spec
from io import BytesIO, StringIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

_PACKAGES = ("everloop", "everloop_client", "everloop_pytest")
_METADATA = ("METADATA", "entry_points.txt", "licenses/LICENSE")
_WHEEL = b"Wheel-Version: 1.0\nGenerator: everloop init\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def wheel_name() -> str:
    return f"everloop-{distribution('everloop').version}-py3-none-any.whl"


def pack_wheel() -> bytes:
    """Return a wheel of the running Everloop, whether that was installed from a wheel, a git URL or a checkout."""
    installed = distribution("everloop")
    info = f"everloop-{installed.version}.dist-info"
    files = dict(_package_files())
    files |= {f"{info}/{name}": text.encode() for name in _METADATA if (text := installed.read_text(name))}
    files[f"{info}/WHEEL"] = _WHEEL
    files[f"{info}/RECORD"] = _record(files, f"{info}/RECORD")
    with ZipFile(packed := BytesIO(), "w") as archive:
        for name, content in files.items():
            entry = ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, ZIP_DEFLATED)
    return packed.getvalue()


def _package_files() -> Iterator[tuple[str, bytes]]:
    folders = {name: Path(spec.origin).parent for name in _PACKAGES if (spec := find_spec(name)) and spec.origin}
    if not (folders["everloop"] / "migrations").is_dir():
        # A checkout keeps them at its top.
        folders["everloop/migrations"] = folders["everloop"].parents[1] / "alembic"
    for name, folder in folders.items():
        for path in sorted(folder.rglob("*")):
            inner = path.relative_to(folder)
            if path.is_file() and not any(part.startswith(".") or part == "__pycache__" for part in inner.parts):
                yield f"{name}/{inner}", path.read_bytes()


def _record(files: dict[str, bytes], own_name: str) -> bytes:
    rows = csv.writer(text := StringIO(), lineterminator="\n")
    for name, content in files.items():
        rows.writerow(
            [name, f"sha256={urlsafe_b64encode(sha256(content).digest()).decode().rstrip('=')}", len(content)]
        )
    rows.writerow([own_name, "", ""])
    return text.getvalue().encode()
