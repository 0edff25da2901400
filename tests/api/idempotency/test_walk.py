"""`Idempotency-Key` on every operation of the OpenAPI document that is not a GET."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.api.idempotency.recipes import RECIPES, World
from tests.support.client import problem
from tests.support.model import unique
from tests.support.postgres import sql
from tests.support.service import ROOT
from tests.support.waiting import until

PATHS = json.loads((ROOT / "openapi/openapi.json").read_text(encoding="utf-8"))["paths"]
CHANGE_NOTHING = {"diff_agent"}
OPERATIONS = {
    operation["operationId"]: (path, method, operation)
    for path, methods in PATHS.items()
    for method, operation in methods.items()
    if method != "get" and operation["operationId"] not in CHANGE_NOTHING
}
ONLY_ONCE_ANYWAY = {"abort_task", "revoke_key"}
"""Nothing can undo these, so a second run would not show even without a key."""
NOT_IN_THE_DATABASE = {"put_workspace_file", "delete_workspace_file", "upload_workspace_archive", "restore_workspace"}
NOT_IN_THE_DATABASE |= {"put_project_file", "delete_project_file", "upload_project_archive"}
OTHER_QUERIES = {"sdk": "7", "id": "another", "filename": "another", "executable": "true", "user": "another"}

pytestmark = pytest.mark.parametrize("name", OPERATIONS)


class Trial:
    """One operation's recipe, set up in a tenant of its own."""

    def __init__(self, name, service, model):
        assert name in RECIPES, "add a recipe for this operation to tests/api/idempotency/recipes.py"
        self.service, self.world = service, World(service, model)
        self.case = RECIPES[name](self.world)
        self.state, self.change = self.case.state, self.case.change
        self.template, self.method, self.operation = OPERATIONS[name]

    def request(self, key, service=None, method=None, **changes):
        api = self.world.admin if self.case.as_admin else self.world.api
        url = f"{(service or self.service).url}/v1{self.case.path}"
        options = changes if method else {"json": self.case.json} | self.case.options | changes
        return api.request(method or self.method, url, headers={"Idempotency-Key": key} if key else {}, **options)

    def other_requests(self):
        """Yield the changes that make this a request for something else at the same path."""
        if self.case.json is not None:
            yield {"json": self.case.json | self.case.other_fields}
        elif "requestBody" in self.operation:
            yield {"files": None, "content": b"another body"}
        for parameter in self.operation["parameters"]:
            if parameter["in"] == "query":
                yield {"params": {parameter["name"]: OTHER_QUERIES.get(parameter["name"], "another")}}
        for method in PATHS[self.template].keys() - {"get", self.method}:
            yield {"method": method, "json": {}}


def outcome(response):
    """Return what a client learns from a successful response. A stream's text may come in other pieces each time."""
    assert response.is_success, response.text
    if not response.headers.get("content-type", "").startswith("text/event-stream"):
        return response.status_code, response.content and response.json()
    events = [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: {")]
    text = "".join(event.get("delta", "") for event in events)
    others = [(event["type"], event.get("messageId")) for event in events if "delta" not in event]
    return response.status_code, (text, others)


def test_a_repeat_gets_the_first_outcome_and_has_no_effect(name, replicas, model):
    trial, key = Trial(name, replicas[0], model), unique()
    assert {"name": "idempotency-key", "in": "header"}.items() <= trial.operation["parameters"][-1].items()
    before, first = trial.state(), outcome(trial.request(key))
    assert trial.state() != before, "the recipe's state does not show the request's effect"
    trial.change()
    changed = trial.state()

    for service in replicas:
        assert outcome(trial.request(key, service)) == first
    for changes in trial.other_requests():
        problem(trial.request(key, **changes), 409, "idempotency_conflict")
    assert trial.state() == changed

    is_refused = not trial.request(None).is_success
    assert is_refused or trial.state() != changed or name in ONLY_ONCE_ANYWAY, "a second run would not have shown"


def states_after_one_request(name, service, model):
    """Return the status of one request with no key, the state that it leaves, and the state after the change."""
    trial = Trial(name, service, model)
    status, after = trial.request(None).status_code, trial.state()
    trial.change()
    return status, after, trial.state()


@pytest.mark.slow
def test_copies_that_arrive_together_have_one_effect_and_one_outcome(name, replicas, model):
    status, after, _ = states_after_one_request(name, replicas[0], model)
    trial, key = Trial(name, replicas[0], model), unique()
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda service: outcome(trial.request(key, service)), replicas * 2)
    assert (first[0], others, trial.state()) == (status, [first] * 3, after)


@pytest.mark.slow
def test_a_request_that_dies_after_its_first_commit_takes_effect_once(name, replicas, model):
    status, after, changed = states_after_one_request(name, replicas[0], model)
    trial, key = Trial(name, replicas[0], model), unique("cut")
    before = trial.state()
    # The replica that runs no sends leaves them to the other at once, with no lease to wait for.
    cut = problem(trial.request(key, replicas[1]), 503, "database_unavailable")
    assert ("claimed alone" in cut["detail"]) == (name in NOT_IN_THE_DATABASE)
    # This spares the repeat its wait for a request that might still be running.
    sql(
        replicas[0].settings["database_url"], "UPDATE everloop.keyed_requests SET created_at = now() - interval '1 min'"
    )
    if was_done := trial.state() == after:
        trial.change()

    repeat = trial.request(key)
    if name in NOT_IN_THE_DATABASE:
        problem(repeat, 409, "idempotency_response_gone")
        assert trial.state() == before
    else:
        assert outcome(repeat)[0] == status and outcome(trial.request(key)) == outcome(repeat)
        until(lambda: trial.state() == (changed if was_done else after))
