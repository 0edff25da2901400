import pytest

from tests.support.service import Service
from tests.workspace.bench import Bench


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder that commands may read, with the service's config and data inside it."""
    folder = tmp_path_factory.mktemp("shared")
    folder.chmod(0o755)
    (folder / "manual.txt").write_text("for everyone\n")
    (folder / "everloop.toml").write_text("# config-secret\n")
    (folder / "data").mkdir()
    (folder / "data/notes.txt").write_text("data-secret\n")
    return folder


@pytest.fixture(scope="session")
def workshop(postgres, usual_settings, shared):
    settings = {
        "workspace": "true",
        "data_dir": shared / "data",
        "config": shared / "everloop.toml",
        "workspace_read_only": shared,
        "workspace_memory_mb": 200,
        "workspace_file_mb": 30,
        "workspace_output_bytes": 4000,
        "HELD_BY_THE_SERVICE": "environment-secret",
    }
    with Service(database_url=postgres.new_database(), **usual_settings, **settings) as running:
        yield running
        assert "Traceback" not in running.output


@pytest.fixture
def bench(workshop):
    return Bench(workshop.api)


@pytest.fixture
def root_of(shared):
    """Finds a workspace on disk."""

    def find(bench):
        bench.put(bench.session.id, b"")
        (mark,) = (shared / "data/workspaces").glob(f"*/files/{bench.session.id}")
        mark.unlink()
        return mark.parent

    return find
