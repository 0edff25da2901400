"""What a folder's virtual environment may bring into the sandbox."""

from everloop.workspace.sandboxes.toolchain import find_toolchain
from tests.cli.folders.conftest import write


def test_only_a_python_installation_outside_the_folder_is_shared(tmp_path):
    folder, python = tmp_path / "shop", tmp_path / "python"
    write(python, {"bin/python": "", "lib/python3.12/os.py": "", "secrets/key": ""})
    write(tmp_path, {"other/bin/key": "", "other/lib/key": "", "shop/fake/lib/python3.12/os.py": ""})
    (folder / "fake/bin").symlink_to(tmp_path / "other/bin")

    def shared(home):
        write(folder, {".venv/pyvenv.cfg": f"home = {home}\n"})
        sources = (mount.source for mount in find_toolchain(folder, [], []).mounts)
        return [source for source in sources if source.is_relative_to(tmp_path)]

    assert shared(python / "bin") == [python / "bin", python / "lib"]
    assert shared(tmp_path / "other/bin") == shared(folder / "fake/bin") == []
