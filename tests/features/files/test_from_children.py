"""The files of sub-agents, background tasks and workflow steps reach the reply of the root conversation."""

import pytest

from tests.features.files.reports import REPORT, TABLE, asks_for_report, download, names
from tests.loop.children.test_deferral import wake
from tests.support.client import ok
from tests.support.model import calls, script
from tests.support.waiting import until
from tests.workflows.runs import Run, add, does, sequence, tool

SUBAGENTS, WORKFLOWS = ({"type": "builtin", "name": name} for name in ("subagents", "workflows"))


def delegates(task, **arguments):
    return script(calls("spawn_agent", task=task, **arguments), {"text": "Done."})


def test_a_grandchilds_file_reaches_the_roots_reply_and_outlives_both_children(api):
    session = api.session(REPORT, SUBAGENTS, subagents={"lifecycle": "ephemeral"})
    send = session.send(delegates(delegates(asks_for_report())))
    until(lambda: not session.children())
    assert names(send) == names(session.messages()[-1]) == ["report.csv"]
    assert download(api, send["files"][0]).content == TABLE
    assert session.texts("tool")[0].count("<attached to your reply") == 1


@pytest.mark.parametrize(
    ("tools", "asked"),
    [
        ([REPORT | {"background": True}], asks_for_report()),
        ([REPORT, SUBAGENTS], delegates(asks_for_report(), background=True)),
    ],
    ids=["task", "sub-agent"],
)
def test_the_file_of_background_work_comes_with_the_send_that_it_wakes(api, tools, asked):
    session = api.session(*tools)
    assert session.send(asked)["files"] == []
    woken = session.woken()
    ok(api.delete(session.children()[0].path), 204)
    assert names(woken) == names(session.messages()[-1]) == ["report.csv"]
    assert download(api, woken["files"][0]).content == TABLE
    assert session.texts("user")[-1].count("<attached to your reply") == 1


def test_a_workflow_run_has_its_steps_files_and_a_steps_value_is_unchanged(api):
    agent_step = does(calls("make_report", name="b.csv"), {"text": "Made."}, agent={"tools": [REPORT]})
    run = Run(api, sequence(tool(REPORT, {"name": "a.csv"}, id="made"), agent_step, add("{{made.rows}}", 1))).end()
    assert (run["output"], names(run)) == (2, ["a.csv", "b.csv"])
    assert [download(api, file).content for file in run["files"]] == [TABLE, TABLE]


@pytest.mark.slow
def test_the_files_of_a_workflow_that_the_model_ran_reach_its_reply(api):
    root = {"type": "tool", "tool": "make_report", "arguments": {}}
    send = api.session(REPORT, WORKFLOWS).send(script(calls("run_workflow", spec={"root": root}), {"text": "Done."}))
    assert names(send) == ["report.csv"]


@pytest.mark.slow
def test_a_child_that_failed_passes_on_no_file(api):
    session = api.session(REPORT, SUBAGENTS)
    send = session.send(delegates(script(calls("make_report"), {"fail": [{"status": 401}]})))
    assert (send["files"], names(session.children()[0].get("/sends/1"))) == ([], ["report.csv"])


@pytest.mark.slow
@pytest.mark.parametrize("background", [False, True])
def test_a_child_of_a_private_call_passes_on_no_file(api, background):
    session = api.session(REPORT, SUBAGENTS | {"private": True})
    session.send(delegates(asks_for_report(), background=background))
    assert session.woken(1 + background)["files"] == []
    assert names(session.children()[0].get("/sends/1")) == ["report.csv"]


@pytest.mark.slow
@pytest.mark.parametrize("answer", [{"input": "Something ended."}, {"action": "stop"}])
def test_a_hook_that_replaces_or_stops_a_wake_up_drops_its_files(api, model, answer):
    gate = model.endpoint(hold=1)
    hooks = [gate.hook("tool.after")]
    session = api.session(REPORT | {"background": True}, hooks=hooks)
    session.send(asks_for_report())
    ok(api.patch(session.path, json={"agent": {"hooks": [model.answering(**answer).hook("send.start")]}}))
    gate.release()
    woken = session.woken()
    assert (woken["files"], woken["warnings"][0]["code"]) == ([], "file_not_attached")


@pytest.mark.slow
def test_a_deferred_wake_up_gives_each_file_once_before_and_after_its_approval(api):
    session = api.session(REPORT | {"approval": True})
    wake(session, calls("make_report", name="early.csv"), calls("make_report", name="late.csv"))
    session.approve(session.get()["pending"][0])
    session.assert_still_works()
    [asked] = session.get()["pending"]
    woken = session.approve(asked)
    files = [file for message in session.messages() for file in message["files"]]
    assert ([file["filename"] for file in files], names(woken)) == (["early.csv", "late.csv"], ["late.csv"])
    assert [download(api, file).content for file in files] == [TABLE, TABLE]
