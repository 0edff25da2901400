"""A folder goes in and out of a workspace as an archive."""

import gzip
import io
import os
import stat
import struct
import subprocess
import tarfile
import zipfile
import zlib

import pytest

from everloop.domain.errors import Invalid, TooLarge
from everloop.workspace import unpacking
from everloop.workspace.directory import WorkspaceDirectory
from everloop.workspace.unpacking import Placement, unpack
from tests.support.client import ok, problem
from tests.workspace.archives import files_of, special, tar_of, zip_of
from tests.workspace.bench import Bench, new_project

GOOD = {"first.txt": b"new", "b/second.txt": b"x" * 700}


def link(target):
    return special(tarfile.SYMTYPE, target)


def tree(root):
    """Return the mode and the content or target of everything under a folder."""

    def content(path):
        return path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()

    return {str(path.relative_to(root)): (path.lstat().st_mode, content(path)) for path in root.rglob("*")}


@pytest.fixture
def workspace(tmp_path):
    made = WorkspaceDirectory(tmp_path / "workspace", None)
    made.make()
    (made.folder.root / "first.txt").write_bytes(b"old")
    return made


def test_a_folder_that_tar_packed_comes_back_the_same(workshop, tmp_path):
    source, back = tmp_path / "source", tmp_path / "back"
    for folder in (source / "src" / ("long" * 40), source / "empty", back):
        folder.mkdir(parents=True)
    (source / "src" / ("long" * 40) / "é.bin").write_bytes(os.urandom(300_000))
    (source / os.fsdecode(b"caf\xe9")).write_text("Latin-1")
    (source / ".env").write_text("KEY=secret")
    (source / "run").write_text("#!/bin/sh\n")
    (source / "run").chmod(0o755)
    (source / "src/again").hardlink_to(source / "run")
    (source / "src/up").symlink_to("../run")
    url = f"/projects/{new_project(workshop.api)}/workspace-archive"

    packed = subprocess.run(["tar", "-czf", "-", "-C", source, "."], capture_output=True, check=True).stdout
    assert ok(workshop.api.post(url, content=iter([packed[:100], packed[100:]])))["files"] == 6
    subprocess.run(["tar", "-xzf", "-", "-C", back], input=workshop.api.get(url).content, check=True)
    assert tree(back) == tree(source)


def test_an_archive_adds_to_a_session_and_hides_no_file_name(workshop):
    bench = Bench(workshop.api, {"archive": b"mine", "lib/kept": b"kept", "lib/a": b"old"})
    url = f"{bench.url()}-archive"
    packed = zip_of({"top/a": b"new", "top/b/c": b"c"})
    assert ok(bench.api.post(url, content=packed, params={"path": "lib", "strip_components": 1}))["size"] == 4
    assert files_of(bench.api.get(url, params={"path": "lib"}).content) == {"a": b"new", "b/c": b"c", "kept": b"kept"}
    assert bench.get("archive") == b"mine"
    problem(bench.api.post(url, content=tar_of({"../out": b""})), 422, "invalid_request")
    problem(bench.api.get(url, params={"path": "missing"}), 404, "file_not_found")
    problem(bench.api.post(url, content=packed, params={"path": "../x"}), 403, "outside_workspace")
    # A file cannot take the place of a folder that holds others, and the files before it are taken back.
    problem(bench.api.post(url, content=tar_of({"archive": b"lost", "lib": b""})), 409, "bad_path")
    assert bench.get("archive") == b"mine"


@pytest.mark.slow
def test_an_archive_may_be_larger_than_other_bodies(bench):
    data = os.urandom(21 * 2**20)
    ok(bench.api.post(f"{bench.url()}-archive", content=tar_of({"large": data})))
    assert bench.get("large") == data


def changed_byte(data, index):
    return data[:index] + bytes([data[index] ^ 0xFF]) + data[index + 1 :]


REFUSED = {
    "a path upwards": (tar_of(GOOD | {"a/../../out": b""}), "leads outside"),
    "an absolute path": (tar_of(GOOD | {"/out": b""}), "leads outside"),
    "a zip's path upwards": (zip_of(GOOD | {"..\\out": b""}), "leads outside"),
    "a link upwards": (tar_of(GOOD | {"b/l": link("../..")}), "may lead outside"),
    "an absolute link": (tar_of(GOOD | {"l": link("/etc")}), "may lead outside"),
    "a link that climbs from a link": (tar_of(GOOD | {"here": link("."), "l": link("here/..")}), "may lead outside"),
    "a file below a link": (tar_of(GOOD | {"l": link("b"), "l/file": b""}), "below it"),
    "a hard link upwards": (tar_of(GOOD | {"h": special(tarfile.LNKTYPE, "../lock")}), "leads outside"),
    "a hard link to nothing": (tar_of(GOOD | {"h": special(tarfile.LNKTYPE, "other")}), "no earlier file"),
    "a device": (tar_of(GOOD | {"d": special(tarfile.CHRTYPE)}), "device"),
    "a long name": (tar_of(GOOD | {"n" * 256: b""}), "too long"),
    "nothing": (b"", "not one"),
    "text": (b"some text\n" * 100, "not one"),
    "a tar cut between entries": (tar_of(GOOD)[:1024], "not one"),
    "a tar cut in a file": (tar_of(GOOD)[:1700], "not one"),
    "a tar with a damaged header": (changed_byte(tar_of(GOOD), 1030), "not one"),
    "two tars in a row": (tar_of(GOOD) * 2, "not one"),
    "a tar.gz cut short": (tar_of(GOOD, "w:gz")[:-4], "not one"),
    "a tar.gz with a wrong checksum": (changed_byte(tar_of(GOOD, "w:gz"), -6), "not one"),
    "a zip cut short": (zip_of(GOOD)[:-30], "not one"),
    "a zip with a wrong checksum": (zip_of(GOOD, zipfile.ZIP_STORED).replace(b"xxx", b"xyx", 1), "not one"),
    "a zip of bzip2": (zip_of(GOOD, zipfile.ZIP_BZIP2), "other than deflate"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_archive_is_refused_and_changes_nothing(workspace, tmp_path, case):
    archive, reason = REFUSED[case]
    before = tree(tmp_path)
    with pytest.raises(Invalid, match=reason):
        unpack(workspace, io.BytesIO(archive), Placement())
    assert tree(tmp_path) == before


def test_an_archive_past_a_limit_is_refused_before_it_is_written(workspace, monkeypatch):
    def header(size, kind=tarfile.REGTYPE):
        info = tarfile.TarInfo("large")
        info.size, info.type = size, kind
        return info.tobuf(tarfile.GNU_FORMAT)

    monkeypatch.setattr(unpacking, "MAX_ENTRIES", 5)
    for archive, reason in [
        (gzip.compress(header(101 * 2**20)), "at most 100 MB"),
        (gzip.compress(header(2**30, tarfile.XHDTYPE) + bytes(2**20)), "headers"),
        (zip_of(dict.fromkeys("abcdef", b"")), "5 files"),
        (tar_of({"a/b/c/d/e/f/g": b""}), "5 files"),
    ]:
        with pytest.raises(TooLarge, match=reason):
            unpack(workspace, io.BytesIO(archive), Placement())
    assert list(tree(workspace.folder.root)) == ["first.txt"]


def test_outside_links_can_be_left_out_and_special_bits_always_are(workspace):
    entry = zipfile.ZipInfo("run")
    entry.external_attr = (stat.S_IFREG | 0o6777) << 16
    unpack(workspace, io.BytesIO(zip_of({entry: b""})), Placement())
    assert stat.S_IMODE((workspace.folder.root / "run").stat().st_mode) == 0o755
    archive = tar_of({"bin/python": link("/usr/bin/python3"), "bin/run": link("../run")})
    assert unpack(workspace, io.BytesIO(archive), Placement(outside_links="skip")).skipped == ["bin/python"]
    assert set(tree(workspace.folder.root)) == {"first.txt", "run", "bin", "bin/run"}


def test_archives_from_windows_and_macos_give_the_files_that_were_packed(workspace):
    attributes = b"\0\5\x16\7 attributes"
    unmarked = zip_of({"top\\src\\cafXX": b"", "__MACOSX/top/._a": attributes}).replace(b"XX", "é".encode())
    for archive in (unmarked, tar_of({"._top": attributes, "top/._a": attributes, "top/a": b""})):
        unpack(workspace, io.BytesIO(archive), Placement(strip_components=1))
    assert set(tree(workspace.folder.root)) == {"first.txt", "src", "src/café", "a"}


def test_a_windows_zip_has_its_unicode_names_and_no_permissions_from_its_attributes(workspace):
    def entry(name, attributes, extra=b""):
        info = zipfile.ZipInfo(name)
        info.create_system, info.external_attr, info.extra = 0, attributes, extra
        return info

    # In Shift JIS, this character ends with the byte of a backslash.
    legacy, pinned_in_onedrive = "表".encode("shift_jis"), 0x80020
    field = struct.pack("<HHBI", 0x7075, 8, 1, zlib.crc32(legacy)) + "表".encode()
    archive = zip_of(
        {entry("dir", 0x10): b"", entry("dir\\a", pinned_in_onedrive): b"a", entry("XX", 0x20, field): b"b"}
    )
    unpack(workspace, io.BytesIO(archive.replace(b"XX", legacy)), Placement())
    unpacked = tree(workspace.folder.root)
    assert (unpacked["dir/a"], unpacked["表"]) == ((stat.S_IFREG | 0o644, b"a"), (stat.S_IFREG | 0o644, b"b"))
