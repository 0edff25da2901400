"""A change that was written against an old copy is refused, and changes nothing."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.client import ok, problem
from tests.support.model import unique

CREATE = {"If-None-Match": "*"}


def since(found):
    return {"If-Match": found["etag"]}


def refused(response):
    return problem(response, 412, "precondition_failed")["detail"]


def test_an_agent_is_changed_or_deleted_only_from_its_latest_version(api):
    path = f"/agents/{unique()}"
    first = ok(response := api.put(path, json={"instructions": "One"}, headers=CREATE))
    assert response.headers["ETag"] == api.get(path).headers["ETag"] == first["etag"]
    assert "exists already" in refused(api.put(path, json={}, headers=CREATE))
    ok(api.post(f"{path}/pause"))
    second = ok(api.put(path, json={"instructions": "Two"}, headers=since(first)))
    assert "has been changed" in refused(api.put(path, json={"instructions": "Three"}, headers=since(first)))
    refused(api.delete(path, headers=since(first)))
    assert ok(api.get(path)) == second
    assert api.delete(path, headers=since(second)).status_code == 204
    assert "has been deleted" in refused(api.put(path, json={}, headers=since(second)))
    assert api.get(path).status_code == 404
    assert ok(api.put(path, json={"instructions": "One"}))["version"] == first["version"]
    refused(api.put(path, json={}, headers=since(first)))


def test_a_tag_matches_as_proxies_and_shells_pass_it_on(api):
    found = ok(api.put(path := f"/agents/{unique()}", json={}))
    for form in ("W/{}", '"other", {}', "*"):
        ok(api.put(path, json={}, headers={"If-Match": form.format(found["etag"])}))
    ok(api.put(path, json={}, headers={"If-Match": found["etag"].strip('"')}))
    refused(api.put(path, json={}, headers={"If-Match": ""}))


def test_of_many_saves_from_one_copy_exactly_one_is_stored(api):
    agent = ok(api.put(path := f"/agents/{unique()}", json={}))
    entry = ok((session := api.session()).post("/entries", path="likes", body="Tea"), 201)
    saves = [
        lambda n: api.put(path, json={"instructions": f"{n}"}, headers=since(agent)),
        lambda n: api.patch(f"{session.path}/entries/{entry['id']}", json={"body": f"{n}"}, headers=since(entry)),
        lambda n: session.post("/entries", CREATE, path="new", body=f"{n}"),
    ]
    with ThreadPoolExecutor(6) as pool:
        for save in saves:
            assert sum(response.is_success for response in pool.map(save, range(6))) == 1


def test_an_entry_is_replaced_changed_or_deleted_only_as_it_was_read(api):
    session = api.session(session={"user": (user := unique())})
    fields = {"path": "likes", "scope": "user"}
    first = ok(response := session.post("/entries", CREATE, **fields, body="Tea"), 201)
    assert response.headers["ETag"] == first["etag"] == session.get("/entries")["data"][0]["etag"]
    refused(session.post("/entries", CREATE, **fields, body="Milk"))
    second = ok(session.post("/entries", since(first), **fields, body="Coffee"), 201)
    for path in (f"{session.path}/entries/{first['id']}", f"/users/{user}/entries/{first['id']}"):
        refused(api.patch(path, json={"body": "Milk"}, headers=since(first)))
        refused(api.delete(path, headers=since(first)))
    assert session.get("/entries")["data"] == [second]
    third = ok(api.patch(path, json={"pinned": True}, headers=since(second)))
    assert api.delete(path, headers=since(third)).status_code == 204


def test_a_repeat_of_a_conditional_change_gets_its_response_and_no_conflict(api):
    headers = since(ok(api.put(path := f"/agents/{unique()}", json={}))) | {"Idempotency-Key": unique()}
    first, again = (api.put(path, json={"instructions": "New"}, headers=headers) for _ in range(2))
    assert ok(again) == ok(first) and again.headers["ETag"] == first.headers["ETag"]
