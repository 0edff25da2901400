"""Take a coding session on Bottle's source through `kill -9` at each step, and fail if anything is lost or done twice.

uv run python -m benchmarks.coding_crashes

The session reads, edits, starts a server, probes it, runs the tests, commits, deletes a folder, and is undone. It runs
three times, and the service is killed in every step of each run: before the step's call, when the call has had its
effect but its result is not stored, or after that. A kill ends the server, so the model must be told, and then starts
it again. The undo is killed while it writes. Afterwards every path must have its first bytes and mode.
"""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import bottle_source
from tests.support.client import ok
from tests.support.model import Model, calls, script, unique
from tests.support.postgres import running_postgres
from tests.support.service import Service
from tests.support.waiting import until

MOMENTS = ("before the call", "before its result is stored", "after its result is stored")
OLD, NEW = "__version__ = '0.13.4'\n", "__version__ = '0.13.4'\nEDITED = 'edited'\n"
APP = "import bottle\nbottle.route('/')(lambda: bottle.EDITED)\nbottle.run(port=8080)\n"
SERVE = calls("bash", command="python3 -u app.py", background=True)
PROBE = calls("bash", command="curl -sS --retry 5 --retry-delay 1 --retry-connrefused localhost:8080")
DONE = {"text": "Done."}


def snapshot(root):
    """Return the mode and the bytes of every path but git's own."""
    paths = (path for path in root.rglob("*") if ".git" not in path.relative_to(root).parts)
    return {path: (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in paths}


class Crashing:
    """A session in a new project, whose service is killed at the same moment of each step."""

    def __init__(self, service, model, files, moment):
        self.service, self.model, self.moment, self.kills = service, model, moment, 0
        folder = service.settings["data_dir"] / "workspaces"
        others = set(folder.glob("*/files"))
        bottle_source.new_project(service.api, project := unique("bottle"), files)
        (self.root,) = set(folder.glob("*/files")) - others
        self.session = service.api.session(bottle_source.WORKSPACE, session={"project": project})

    def calmly(self, *steps):
        """Run some calls with no kill, and return the last result."""
        self._set_hooks()
        send = self.session.send(script(*steps, DONE))
        while send["pending"]:
            # A call whose outcome is unknown runs again only if a person says so.
            send = self.session.approve(*send["pending"])
        assert send["status"] == "completed"
        return self.session.texts("tool")[-1]

    def step(self, call):
        """Run a call through a kill. Return its result, and the model's last request as text."""
        gate = self.model.endpoint("gate", hold=1, reply='{"action": "continue"}')
        steps, moment = [call, DONE], MOMENTS.index(self.moment)
        self._set_hooks(*[gate.hook(point) for point in ("tool.after", "tool.error")] * (moment == 1))
        if moment != 1:
            steps[moment // 2] = steps[moment // 2] | {"hold": [gate.id, 0]}
        index = self.session.start(text := script(*steps))["index"]
        until(gate.calls if moment == 1 else lambda: len(self.model.requests(text)) > moment // 2, 60)
        self._kill_and_restart(gate.release)
        assert self.session.wait(index)["status"] == "completed"
        return self.session.texts("tool")[-1], json.dumps(self.model.requests(text)[-1])

    def undo(self):
        """Kill a restore while it writes, and then restore again. Return whether the kill left the files half-way."""
        before = snapshot(self.root)
        with ThreadPoolExecutor() as threads:
            restoring = threads.submit(self.session.post, "/workspace/restore", send_index=0)
            while not (restoring.done() or (self.root / "test").exists()):
                os.sched_yield()
            self._kill_and_restart()
        left = snapshot(self.root)
        self.session.get("/workspace")
        settled = snapshot(self.root)
        ok(self.session.post("/workspace/restore", send_index=0))
        assert settled in (before, snapshot(self.root)), "the restore applied in part"
        return left != settled

    def _set_hooks(self, *hooks):
        ok(
            self.service.api.patch(
                self.session.path, json={"agent": {"tools": [bottle_source.WORKSPACE], "hooks": hooks}}
            )
        )

    def _kill_and_restart(self, meanwhile=lambda: None):
        self.service.kill()
        self.kills += 1
        meanwhile()
        self.service.start()


def check(run):
    first, is_lost = snapshot(run.root), run.moment == MOMENTS[1]

    def step(call, expected):
        result, request = run.step(call)
        assert expected in result or (is_lost and "outcome is unknown" in result), result
        return request

    assert "has no dependencies" in step(calls("read_file", path="bottle.py", limit=30), "0.13.4")
    step(calls("edit_file", path="bottle.py", old_string=OLD, new_string=NEW), "+EDITED")
    assert (run.root / "bottle.py").read_text().count(NEW) == (run.root / "bottle.py").read_text().count("EDITED") == 1
    step(calls("apply_patch", patch="--- /dev/null\n+++ b/app.py\n@@\n+" + APP[:-1].replace("\n", "\n+")), "+import")
    assert (run.root / "app.py").read_text() == APP
    step(SERVE, "")
    assert run.calmly(calls("stop_process", id=1), SERVE, PROBE).endswith("edited")
    result, request = run.step(PROBE)
    assert ("Failed to connect", "outcome is unknown", "edited")[MOMENTS.index(run.moment)] in result, result
    assert "Process 2" in request.rpartition("@@[")[2], "the model was not told that its server has ended"
    assert run.calmly(SERVE, PROBE).endswith("edited")
    step(calls("bash", command=f"cd test && export KEPT=yes && cd .. && {bottle_source.RUN_TESTS}"), "Ran 369 tests")
    step(calls("bash", command="git add -A && git commit --allow-empty -m Edit"), "Edit")
    step(calls("bash", command="rm -r test && chmod 600 LICENSE && ln -s LICENSE COPYING && echo gone"), "gone")
    assert run.calmly(calls("bash", command="echo $KEPT")) == "yes"
    was_half_way = run.undo()
    assert snapshot(run.root) == first
    owner = run.root.stat().st_uid
    log = subprocess.check_output(["git", "log", "--format=%s"], cwd=run.root, env={"SUDO_UID": str(owner)}, text=True)
    assert log.split() == ["Edit", "Import"], log
    undo = "was half-way, and was rolled back" if was_half_way else "had not changed a file, or had finished"
    print(f"Killed {run.moment}: {run.kills} kills, {len(first)} paths restored. The killed undo {undo}.")


def main():
    files = bottle_source.download()
    with TemporaryDirectory() as name, running_postgres(folder := Path(name)) as postgres, Model() as model:
        settings = {"workspace": "true", "data_dir": folder / "data", "lease_seconds": 2, "model": "scripted"}
        with Service(database_url=postgres.new_database(), OPENAI_BASE_URL=f"{model.url}/v1", **settings) as service:
            for moment in MOMENTS:
                check(Crashing(service, model, files, moment))


if __name__ == "__main__":
    main()
