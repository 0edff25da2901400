"""The model attaches a file of its workspace to the reply."""

from tests.features.files.reports import download, names
from tests.support.model import calls, script
from tests.workspace.bench import Bench


def attaching(api, files):
    bench = Bench(api)
    bench.session = api.session({"type": "builtin", "name": "attach_file"})
    for path, data in files.items():
        bench.put(path, data)
    return bench


def test_the_user_gets_the_file_as_it_was_when_it_was_attached(workshop):
    bench = attaching(workshop.api, {"out/plan.md": b"First."})
    steps = (
        calls("attach_file", path="out/plan.md"),
        calls("attach_file", path="/workspace/out/plan.md", filename="b.md"),
    )
    send = bench.session.send(script(*steps, {"text": "Here."}))
    bench.put("out/plan.md", b"Second.")
    assert names(send) == ["plan.md", "b.md"]
    assert download(workshop.api, send["files"][0]).content == b"First."


def test_only_a_file_inside_the_workspace_can_be_attached(workshop, root_of, shared):
    bench = attaching(workshop.api, {"out/plan.md": b"First."})
    (root_of(bench) / "link").symlink_to(shared / "manual.txt")
    for path in ("../manual.txt", str(shared / "manual.txt"), "link"):
        assert "outside" in bench.fail("attach_file", path=path)
    assert "not a file" in bench.fail("attach_file", path="out")
    assert "has no absent" in bench.fail("attach_file", path="absent")


def test_a_report_that_a_child_wrote_is_attached_by_the_child_or_by_its_parent(workshop):
    sets = ({"type": "builtin", "name": name} for name in ("workspace", "attach_file", "subagents"))
    session = workshop.api.session(*sets)
    task = script(
        calls("write_file", path="report.md", content="Sales rose."),
        calls("attach_file", path="report.md", filename="from-child.md"),
        {"text": "See report.md."},
    )
    send = session.send(script(calls("spawn_agent", task=task), calls("attach_file", path="report.md"), {"text": "."}))
    assert names(send) == ["from-child.md", "report.md"]
    assert [download(workshop.api, file).content for file in send["files"]] == [b"Sales rose."] * 2
