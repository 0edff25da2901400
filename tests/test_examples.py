"""The programs in `examples/`, run against a service with the demo model."""

import subprocess
import sys

import pytest

from tests.support.service import ROOT, Service, environment
from tests.workspace.bench import needs_bubblewrap

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run(postgres, tmp_path_factory):
    settings = {"workspace": "true", "plugins": "examples.support.shop,examples.hook.desk"}
    with Service(database_url=postgres.new_database(), data_dir=tmp_path_factory.mktemp("data"), **settings) as service:

        def example(name, typed=""):
            command, env = [sys.executable, "-m", f"examples.{name}"], environment(EVERLOOP_URL=service.url)
            done = subprocess.run(command, cwd=ROOT, env=env, input=typed, capture_output=True, text=True, timeout=90)
            assert done.returncode == 0, done.stderr
            return done.stdout

        yield example


def test_the_support_agent_refunds_only_once_approved(run):
    assert '{"refunded":39.0,"approved_by":"admin"}' in run("support", "y\n")
    assert "refunded" not in run("support", "n\n")


def test_the_reminder_arrives(run):
    assert run("reminder").endswith("timer: Say: tea.\n model: Your tea is ready.\n")


@needs_bubblewrap
def test_the_gate_holds_the_coding_agent_until_its_test_passes(run):
    before, after = run("coding").split("hook: The work is not done")
    assert "It looks right to me." in before and "3 != 2.5" in after
    assert after.endswith("Fixed.\nstop_reason: end_turn\n")


def test_the_hooks_mask_and_inject(run):
    shown = run("hook")
    assert (
        "4242 4242" not in shown
        and "my card <card> paying" in shown
        and "inject ['The user is on the pro plan.']" in shown
    )


def test_the_workflow_plans_fans_out_and_merges(run):
    *leaves, answer = run("research").splitlines()
    assert len(leaves) == 4 and all(line.endswith("completed") for line in leaves) and "pays off" in answer
