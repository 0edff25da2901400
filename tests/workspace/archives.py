"""Builds and reads archives in memory."""

import io
import tarfile
import zipfile


def special(kind, target=""):
    """An entry of a tar file that has no content, such as a link."""
    return kind, target


def tar_of(entries, mode="w"):
    """Pack a dict, or a list of pairs, of each name with its bytes or a `special`."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as tar:
        for name, content in entries.items() if isinstance(entries, dict) else entries:
            info = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))
            else:
                info.type, info.linkname = content
                tar.addfile(info)
    return packed.getvalue()


def zip_of(entries, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return packed.getvalue()


def files_of(archive):
    with tarfile.open(fileobj=io.BytesIO(archive), mode="r:gz") as tar:
        return {member.name: tar.extractfile(member).read() for member in tar if member.isreg()}
