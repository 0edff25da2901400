"""How to try `Idempotency-Key` on each operation of the OpenAPI document. An operation with no recipe fails the walk.

A recipe is a function with the operation's id as its name. It sets up a new tenant, and returns a `Case`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from tests.features.access.people import Tenant
from tests.support.client import ok
from tests.support.model import calls, script, unique
from tests.support.postgres import sql
from tests.support.waiting import until
from tests.workflows.runs import Run, does, says
from tests.workspace.archives import tar_of

PICK = {"type": "client", "name": "pick"}
DOWN = {"status": 401}


@dataclass
class Case:
    path: str
    state: Callable[[], object]
    """Reads what the request changes. The value holds no random ids or times, so that two tenants can be compared."""
    json: object = None
    change: Callable[[], object] = lambda: None
    """Changes the world after the request, so that running it again would show."""
    options: dict = field(default_factory=dict)
    """More arguments for httpx, such as `params` or `content`."""
    as_admin: bool = False
    other_fields: dict = field(default_factory=lambda: {"another": "body"})
    """Makes `json` another request. They must be valid for a route that checks its body as it arrives."""


class World(Tenant):
    """A new tenant, with the agent `support`, which has a client tool, and a session `s` of the user `ann`."""

    def __init__(self, service, model):
        super().__init__(service, grants={"workspace": True})
        self.model, self.admin = model, service.api
        self.agent(PICK)
        self.s = self.new_session()

    def new_session(self, id_="s"):
        return self.api.session(session={"id": id_, "agent": "support", "user": "ann"})

    def column(self, path, name, **params):
        return [row[name] for row in self.api.all(path, **params)]

    def count(self, path, **params):
        return len(self.api.all(path, **params))

    def exists(self, path):
        return self.api.get(path).status_code == 200

    def sends(self, session="s"):
        """Return the status of each send of a session, once none is running."""
        until(lambda: ok(self.api.get(f"/sessions/{session}"))["status"] != "running")
        return self.column(f"/sessions/{session}/sends", "status", include_superseded=True)

    def waiting_send(self):
        return self.s.send(script(calls("pick"), calls("pick", again=True)))

    def entry(self, scope="session"):
        return ok(self.s.post("/entries", path="note", body="first", scope=scope), 201)["id"]

    def timer(self, **schedule):
        return ok(self.s.post("/timers", input="Later.", **schedule or {"delay_seconds": 9000}), 201)["id"]

    def webhook(self):
        target = self.model.endpoint()
        return target, "/webhooks/" + ok(self.api.post("/webhooks", json={"url": target.url}), 201)["id"]

    def credentials(self, header):
        return {"headers": {header: "a secret"}, "origins": [self.model.url]}

    def header_names(self):
        return [list(headers) for headers in self.column("/users/ann/credentials", "headers")]

    def token_count(self):
        found = "SELECT count(*) FROM everloop.tokens WHERE tenant_id = $1"
        return sql(self.service.settings["database_url"], found, self.id)


RECIPES = {}


def recipe(function):
    RECIPES[function.__name__] = function
    return function


# Sessions and sends


@recipe
def create_session(w):
    return Case("/sessions", lambda: w.count("/sessions"), {"agent": "support"})


@recipe
def update_session(w):
    def rename():
        ok(w.api.patch("/sessions/s", json={"title": "newer"}))

    return Case("/sessions/s", lambda: w.s.get()["title"], {"title": "first"}, rename)


@recipe
def delete_session(w):
    return Case("/sessions/s", lambda: w.exists("/sessions/s"), change=w.new_session)


@recipe
def create_send(w):
    return Case("/sessions/s/sends", w.sends, {"input": "Hello", "stream": False}, lambda: w.s.send("More"))


@recipe
def resume(w):
    w.s.send(script(DOWN | {"text": unique()}))
    return Case("/sessions/s/resume", lambda: (w.sends(), resumes(w)), {"stream": False})


def resumes(w):
    return sum(event.type == "send.resumed" for event in w.s.events())


@recipe
def abort(w):
    w.waiting_send()
    return Case("/sessions/s/abort", w.sends, {"reason": "Stop."}, w.waiting_send)


@recipe
def abort_send(w):
    w.waiting_send()

    def queue_another():
        ok(w.api.post("/agents/support/pause"))
        w.s.start("Queued.")

    return Case(
        "/sessions/s/sends/1/abort", lambda: w.column("/sessions/s/sends", "status"), {"queued": True}, queue_another
    )


@recipe
def dismiss_send(w):
    w.s.send(script(DOWN))
    return Case("/sessions/s/sends/1/dismiss", lambda: w.column("/sessions/s/sends", "dismissed"), change=w.s.resume)


@recipe
def withdraw_steers(w):
    def steer():
        w.s.start("Shorter.", on_busy="steer")

    w.s.start(script({"words": 4, "hold": [unique(), 2]}))
    until(lambda: w.s.texts("user"))
    steer()
    return Case("/sessions/s/sends/1/inbox", lambda: w.column("/sessions/s/sends", "inbox"), change=steer)


def remembering(w):
    w.agent(w.model.endpoint().tool(approval={"remember": True}))

    def remember():
        w.s.approve(*w.s.send(script(calls("act")))["pending"], remember=True)

    remember()
    return remember, lambda: w.s.get()["remembered_approvals"]


@recipe
def forget_approvals(w):
    remember, remembered = remembering(w)
    return Case("/sessions/s/approvals", remembered, change=remember)


@recipe
def forget_approval(w):
    remember, remembered = remembering(w)
    (approval,) = w.column("/sessions/s/approvals", "id")
    return Case(f"/sessions/s/approvals/{approval}", remembered, change=remember)


@recipe
def abort_task(w):
    w.agent(w.model.endpoint(hold=1).tool(background=True))
    w.s.send(script(calls("act"), {"text": "Started."}))
    (task,) = w.column("/sessions/s/tasks", "id")
    return Case(f"/sessions/s/tasks/{task}/abort", lambda: w.s.get(f"/tasks/{task}")["status"] == "aborted")


@recipe
def abort_sends(w):
    w.waiting_send()
    return Case("/sends/abort", w.sends, {"filter": {"agent": "support"}}, w.waiting_send)


@recipe
def resume_sends(w):
    w.s.send(script(DOWN | {"text": unique()}))
    return Case("/sends/resume", lambda: (w.sends(), resumes(w)), {"filter": {"agent": "support"}})


# Chats


def all_sends(w):
    return [w.sends(session) for session in sorted(w.column("/sessions", "id"), key=len)]


@recipe
def send_ui_message(w):
    # Only a regeneration would run again without a key. A message's id makes any other request safe to repeat.
    message = {"id": "m-1", "role": "user", "parts": [{"type": "text", "text": "Hello"}]}
    chat = {"id": "chat", "messages": [message]}
    assert w.api.post("/ai-sdk/support", json=chat).status_code == 200
    return Case("/ai-sdk/support", lambda: w.sends("chat"), chat | {"trigger": "regenerate-message"})


@recipe
def run_agent(w):
    def run(text):
        return {"threadId": "chat", "runId": text, "messages": [{"id": "m-1", "role": "user", "content": text}]}

    def edit():
        assert w.api.post("/ag-ui/support", json=run("Edited")).status_code == 200

    return Case("/ag-ui/support", lambda: all_sends(w), run("Hello"), edit)


@recipe
def create_chat_completion(w):
    body = {"model": "support", "messages": [{"role": "user", "content": "Hello"}]}
    return Case("/chat/completions", lambda: all_sends(w), body)


@recipe
def create_response(w):
    # This input answers a question. Run again, it would be a new send.
    w.agent({"type": "builtin", "name": "ask_user"})
    body = {"model": "support", "conversation": "chat"}
    ok(w.api.post("/responses", json=body | {"input": script(calls("ask_user", question="Tea?"), {"text": "Good."})}))
    return Case("/responses", lambda: w.sends("chat"), body | {"input": "Yes"})


def conversation(w):
    """Return a new conversation's path, and a function that adds the item `a` to it."""
    path = "/conversations/" + ok(w.api.post("/conversations", json={}))["id"]
    return path, lambda: w.api.post(f"{path}/items", json={"items": [{"id": "a", "role": "user", "content": "Hi"}]})


def item_count(w, path):
    return len(ok(w.api.get(f"{path}/items"))["data"])


@recipe
def create_conversation(w):
    found = "SELECT count(*) FROM everloop.conversations WHERE tenant_id = $1"
    return Case("/conversations", lambda: sql(w.service.settings["database_url"], found, w.id), {})


@recipe
def update_conversation(w):
    path, _ = conversation(w)

    def change():
        ok(w.api.post(path, json={"metadata": {"n": "newer"}}))

    return Case(path, lambda: ok(w.api.get(path))["metadata"], {"metadata": {"n": "first"}}, change)


@recipe
def delete_conversation(w):
    path, _ = conversation(w)
    return Case(path, lambda: w.exists(path))


@recipe
def create_conversation_items(w):
    path, _ = conversation(w)
    return Case(f"{path}/items", lambda: item_count(w, path), {"items": [{"role": "user", "content": "Hello"}]})


@recipe
def delete_conversation_item(w):
    path, add = conversation(w)
    ok(add())
    return Case(f"{path}/items/a", lambda: item_count(w, path), change=add)


# Histories and files


@recipe
def add_messages(w):
    return Case("/sessions/s/messages", w.s.texts, {"messages": [{"role": "user", "content": "Hello"}]})


@recipe
def fork_session(w):
    return Case("/sessions/s/fork", lambda: w.count("/sessions"), {})


@recipe
def import_session(w):
    export = w.s.get("/export")
    other_fields = {"session": export["session"] | {"title": "Another"}}
    return Case("/sessions/import", lambda: w.count("/sessions"), export, other_fields=other_fields)


@recipe
def upload_file(w):
    form = {"files": {"file": ("note.txt", b"Hello")}}
    return Case("/sessions/s/files", lambda: len(w.s.get("/export")["files"]), options=form)


@recipe
def create_project(w):
    return Case("/projects", lambda: w.column("/projects", "name"), {"name": "shop"})


@recipe
def update_project(w):
    ok(w.api.post("/projects", json={"name": "shop"}), 201)
    change = partial(w.api.patch, "/projects/shop", json={"hidden": ["newer"]})
    return Case("/projects/shop", lambda: w.column("/projects", "hidden"), {"hidden": ["first"]}, change)


@recipe
def delete_project(w):
    def create():
        ok(w.api.post("/projects", json={"name": "shop"}), 201)

    create()
    return Case("/projects/shop", lambda: w.exists("/projects/shop"), change=create)


def with_project(w):
    ok(w.api.post("/projects", json={"name": "shop"}), 201)
    return "/projects/shop"


def writing_a_file(w, base):
    file = f"{base}/workspace/note.txt"

    def state():
        return w.exists(file) and w.api.get(file).text

    return Case(file, state, change=lambda: w.api.put(file, content=b"newer"), options={"content": b"first"})


def deleting_a_file(w, base):
    file = f"{base}/workspace/note.txt"

    def write():
        ok(w.api.put(file, content=b"text"), 201)

    write()
    return Case(file, lambda: w.exists(file), change=write)


def unpacking(w, base):
    archive = tar_of({"note.txt": b"first"})
    return replace(writing_a_file(w, base), path=f"{base}/workspace-archive", options={"content": archive})


@recipe
def put_workspace_file(w):
    return writing_a_file(w, "/sessions/s")


@recipe
def put_project_file(w):
    return writing_a_file(w, with_project(w))


@recipe
def delete_workspace_file(w):
    return deleting_a_file(w, "/sessions/s")


@recipe
def delete_project_file(w):
    return deleting_a_file(w, with_project(w))


@recipe
def upload_workspace_archive(w):
    return unpacking(w, "/sessions/s")


@recipe
def upload_project_archive(w):
    return unpacking(w, with_project(w))


@recipe
def restore_workspace(w):
    session = w.api.session({"type": "builtin", "name": "workspace"}, session={"id": "coder"})

    def write():
        session.send(script(calls("write_file", path="note.txt", content="text")))

    write()
    path = f"{session.path}/workspace"
    return Case(f"{path}/restore", lambda: w.exists(f"{path}/note.txt"), {"send_index": 0}, change=write)


# Agents


def agent_field(w, name):
    return lambda: ok(w.api.get("/agents/support"))[name]


@recipe
def put_agent(w):
    return Case("/agents/support", agent_field(w, "version"), {"instructions": "a"}, lambda: w.agent(instructions="b"))


@recipe
def delete_agent(w):
    return Case("/agents/support", lambda: w.exists("/agents/support"), change=w.agent)


@recipe
def pause_agent(w):
    return Case("/agents/support/pause", agent_field(w, "paused"), change=lambda: w.api.post("/agents/support/unpause"))


@recipe
def unpause_agent(w):
    def pause():
        ok(w.api.post("/agents/support/pause"))

    pause()
    return Case("/agents/support/unpause", agent_field(w, "paused"), change=pause)


# Access


@recipe
def create_key(w):
    return Case("/keys", lambda: len(w.admin.all("/keys", tenant=w.id)), {"tenant": w.id}, as_admin=True)


@recipe
def revoke_key(w):
    def revoked():
        return [bool(key["revoked_at"]) for key in w.admin.all("/keys", tenant=w.id)]

    return Case(f"/keys/{w.key['id']}", revoked, as_admin=True)


@recipe
def retry_set_aside_item(w):
    run = partial(sql, w.service.settings["database_url"])
    [(id_,)] = run(
        """INSERT INTO everloop.set_aside_items (job, session_id, name, error, retry_at)
           VALUES ('retired', 0, $1, 'It failed.', '2999-01-01') RETURNING id""",
        w.id,
    )
    return Case(
        f"/set-aside/{id_}/retry",
        lambda: run("SELECT retry_at <= now() FROM everloop.set_aside_items WHERE id = $1", id_),
        change=lambda: run("UPDATE everloop.set_aside_items SET retry_at = '2999-01-01' WHERE id = $1", id_),
        as_admin=True,
    )


@recipe
def put_tenant(w):
    def state():
        return next(each for each in w.admin.all("/tenants") if each["id"] == w.id)["spec"]["retention_days"]

    return Case(f"/tenants/{w.id}", state, {"retention_days": 7}, lambda: w.set(retention_days=8), as_admin=True)


@recipe
def create_token(w):
    return Case("/tokens", w.token_count, {"user": "ann", "agents": ["support"]})


@recipe
def revoke_tokens(w):
    w.token()
    return Case("/tokens", w.token_count, change=w.token, options={"params": {"user": "ann"}})


@recipe
def delete_user(w):
    return Case("/users/ann", lambda: w.exists("/sessions/s"), change=w.new_session)


CREDENTIALS = "/users/ann/credentials/act"


@recipe
def put_credentials(w):
    def replace():
        ok(w.api.put(CREDENTIALS, json=w.credentials("Newer")))

    return Case(CREDENTIALS, w.header_names, w.credentials("First"), replace)


@recipe
def delete_credentials(w):
    def store():
        ok(w.api.put(CREDENTIALS, json=w.credentials("First")))

    store()
    return Case(CREDENTIALS, w.header_names, change=store)


# Triggers


def trigger(session):
    return {"scheme": "github", "secret": "a long secret", "agent": "support", "session": session}


def store_trigger(w):
    ok(w.api.put("/triggers/t", json=trigger("newer")))


@recipe
def put_trigger(w):
    return Case("/triggers/t", lambda: w.column("/triggers", "session"), trigger("first"), partial(store_trigger, w))


@recipe
def delete_trigger(w):
    store_trigger(w)
    return Case("/triggers/t", lambda: w.exists("/triggers/t"), change=partial(store_trigger, w))


# Budgets

BUDGET = "/users/ann/budget"


def set_budget(w, max_cost):
    return lambda: ok(w.api.put(BUDGET, json={"max_cost": max_cost, "period": "day"}))


def max_cost(w):
    return lambda: ok(w.api.get(BUDGET))["max_cost"]


@recipe
def put_budget(w):
    return Case(BUDGET, max_cost(w), {"max_cost": 1, "period": "day"}, set_budget(w, 2))


@recipe
def delete_budget(w):
    set_budget(w, 1)()
    return Case(BUDGET, max_cost(w), change=set_budget(w, 2))


# Entries


def bodies(w):
    return lambda: w.column("/sessions/s/entries", "body")


@recipe
def put_entry(w):
    return Case("/sessions/s/entries", bodies(w), {"path": "note", "body": "older"}, w.entry)


@recipe
def update_entry(w):
    return Case(f"/sessions/s/entries/{w.entry()}", bodies(w), {"body": "edited"}, w.entry)


@recipe
def delete_entry(w):
    return Case(f"/sessions/s/entries/{w.entry()}", bodies(w), change=w.entry)


@recipe
def update_user_entry(w):
    return Case(f"/users/ann/entries/{w.entry('user')}", bodies(w), {"body": "edited"}, lambda: w.entry("user"))


@recipe
def delete_user_entry(w):
    return Case(f"/users/ann/entries/{w.entry('user')}", bodies(w), change=lambda: w.entry("user"))


# Timers


@recipe
def create_timer(w):
    return Case("/sessions/s/timers", lambda: w.count("/sessions/s/timers"), {"input": "Hi", "delay_seconds": 9000})


@recipe
def put_timer(w):
    def change():
        assert w.api.put("/sessions/s/timers/brief", json={"input": "Other", "every_seconds": 8000}).is_success

    body = {"input": "Hi", "every_seconds": 9000}
    return Case(
        "/sessions/s/timers/brief", lambda: w.column("/sessions/s/timers", "every_seconds"), body, change=change
    )


@recipe
def delete_user_timer(w):
    return Case(f"/users/ann/timers/{w.timer()}", lambda: w.count("/sessions/s/timers"), change=w.timer)


@recipe
def delete_timer(w):
    return Case(f"/sessions/s/timers/{w.timer()}", lambda: w.count("/sessions/s/timers"), change=w.timer)


def switching_timer(w, verb, opposite):
    timer = f"/sessions/s/timers/{w.timer()}"

    def switch_back():
        ok(w.api.post(f"{timer}/{opposite}"))

    switch_back()
    return Case(f"{timer}/{verb}", lambda: w.column("/sessions/s/timers", "paused"), change=switch_back)


@recipe
def pause_timer(w):
    return switching_timer(w, "pause", "unpause")


@recipe
def unpause_timer(w):
    return switching_timer(w, "unpause", "pause")


@recipe
def fire_timer(w):
    return Case(f"/sessions/s/timers/{w.timer(every_seconds=9000)}/fire", w.sends)


# Webhooks


@recipe
def create_webhook(w):
    return Case("/webhooks", lambda: w.count("/webhooks"), {"url": w.model.endpoint().url})


@recipe
def delete_webhook(w):
    return Case(w.webhook()[1], lambda: w.count("/webhooks"), change=w.webhook)


@recipe
def enable_webhook(w):
    _, webhook = w.webhook()

    def disable():
        sql(
            w.service.settings["database_url"],
            "UPDATE everloop.webhooks SET disabled_at = now() WHERE tenant_id = $1",
            w.id,
        )

    disable()
    return Case(f"{webhook}/enable", lambda: bool(ok(w.api.get(webhook))["disabled_at"]), change=disable)


@recipe
def redeliver(w):
    target, webhook = w.webhook()
    w.s.send("Hello")

    def deliveries():
        until(lambda: w.column(f"{webhook}/deliveries", "status") == ["delivered"])
        return len(target.calls())

    deliveries()
    return Case(f"{webhook}/deliveries/{w.column(f'{webhook}/deliveries', 'id')[0]}/redeliver", deliveries)


# Workflows


@recipe
def create_run(w):
    return Case("/workflows/runs", lambda: w.count("/workflows/runs"), {"spec": {"root": says("Done.")}})


def store_workflow(w, text="a"):
    ok(w.api.put("/workflows/flow", json={"root": says(text)}))


@recipe
def put_workflow(w):
    def version():
        return w.api.get("/workflows/flow").json().get("version")

    return Case("/workflows/flow", version, {"root": says("b")}, lambda: store_workflow(w, "c"))


@recipe
def delete_workflow(w):
    store_workflow(w)
    return Case("/workflows/flow", lambda: w.exists("/workflows/flow"), change=lambda: store_workflow(w))


def waiting_run(w):
    run = Run(w.api, does(calls("pick"), agent="support"))
    assert run.wait()["status"] == "waiting"
    return run


@recipe
def delete_run(w):
    return Case(waiting_run(w).path, lambda: w.count("/workflows/runs"))


@recipe
def abort_run(w):
    run = waiting_run(w)

    def go_on():
        until(lambda: run.post("/resume").status_code == 200)

    return Case(f"{run.path}/abort", lambda: run.wait()["status"], {}, go_on)


@recipe
def resume_run(w):
    run = waiting_run(w)

    def stop():
        ok(run.post("/abort"))

    stop()
    return Case(f"{run.path}/resume", lambda: run.wait()["status"], {}, stop)
