import asyncio

import pytest

from everloop import SandboxMount
from everloop.domain.errors import Conflict, SetupError
from tests.support.model import unique
from tests.support.waiting import until
from tests.workspace.bench import needs_bubblewrap, running
from tests.workspace.sandboxes.rig import Rig

BUILT_IN = [pytest.param("bubblewrap", marks=needs_bubblewrap), "off"]


@pytest.mark.parametrize("backend", BUILT_IN)
def test_a_program_talks_over_its_pipes_and_is_stopped_with_all_that_it_started(tmp_path, backend):
    name = unique()
    script = f"setsid bash -c 'exec -a {name} sleep 200' & while read -r line; do echo $GREETING $line; done"

    async def main():
        async with Rig(tmp_path, sandbox=backend).started(script, environment={"GREETING": "Hello"}) as sandbox:
            for word in (b"one\n", b"two\n"):
                sandbox.stdin.write(word)
                assert await sandbox.stdout.readline() == b"Hello " + word
            await asyncio.to_thread(until, lambda: running(name))

    asyncio.run(main())
    until(lambda: not running(name))


@needs_bubblewrap
def test_protected_paths_cannot_be_read_changed_or_moved_away(tmp_path):
    rig = Rig(tmp_path)
    rig.run("mkdir -p a/b/hooks keys; echo kept > a/b/config; echo secret | tee a/.env keys/id a/b/hooks/.env")
    attempts = ["cat a/.env", "cat keys/id", "cat a/b/hooks/.env", "echo x > a/b/config", "touch a/b/hooks/new"]
    attempts += ["rm a/b/config", "mv a/b a/c", "mv a z", "mv a/.env shown", "ln a/b/config alias", "rmdir keys"]
    script = "".join(f"({attempt}) 2>/dev/null && echo 'allowed: {attempt}'; " for attempt in attempts)
    paths = {"hidden": ["a/.env", "keys", "a/b/hooks/.env"], "read_only": ["a/b/config", "a/b/hooks", "missing"]}
    assert rig.run(f"{script} touch a/b/other && cat a/b/config; ls /proc/self/fd", **paths).split() == [
        "kept",
        *"0123",
    ]
    assert sorted(path.name for path in rig.root.iterdir()) == ["a", "keys"]


@needs_bubblewrap
def test_a_read_only_link_protects_its_target_and_shows_nothing_of_the_machine(tmp_path):
    rig = Rig(tmp_path)
    (tmp_path / "outside").write_text("secret")
    rig.run(f"mkdir real; ln -s {tmp_path}/outside out; ln -s real in")
    seen = rig.run("cat out; touch in/new real/new other", read_only=["out", "in"])
    assert "No such file" in seen and seen.count("Read-only") == 2 and (rig.root / "other").exists()


@needs_bubblewrap
def test_a_sandbox_is_stopped_when_a_person_replaces_a_hidden_file(tmp_path):
    rig = Rig(tmp_path)
    (rig.root / ".env").write_text("old")

    async def main():
        async with rig.started("echo up; read", hidden=[".env"]) as sandbox:
            await sandbox.stdout.readline()
            for _ in range(2):
                (rig.root / "saved").write_text("new")
                (rig.root / "saved").replace(rig.root / ".env")
            assert await sandbox.stdout.read() == b""
            assert (await sandbox.why_ended()).startswith(".env, which is hidden or read-only, was replaced")

    asyncio.run(main())


@needs_bubblewrap
def test_an_extra_mount_is_writable_only_if_it_says_so(tmp_path):
    (cache := tmp_path / "cache").mkdir()
    cache.chmod(0o777)
    mounts = [SandboxMount(cache, "/opt/open", writable=True), SandboxMount(cache, "/opt/shut")]
    seen = Rig(tmp_path).run("echo hello > /opt/open/a; cat /opt/shut/a; touch /opt/shut/b", mounts=mounts)
    assert seen.startswith("hello\n") and "Read-only" in seen


def test_a_back_end_refuses_what_it_cannot_honour(tmp_path):
    rig = Rig(tmp_path, sandbox="off")
    with pytest.raises(Conflict, match="the back end 'off' cannot hide paths or keep paths read-only"):
        rig.run("touch ran", hidden=["a"], read_only=["b"])
    assert not list(rig.root.iterdir())


def test_an_unknown_back_end_is_named_with_the_choices(tmp_path):
    with pytest.raises(SetupError, match="'docker' is not one of bubblewrap, off"):
        Rig(tmp_path, sandbox="docker")
