"""Fixtures that run a test once with each client, and a server that gives prepared answers."""

import inspect
import json
from contextlib import ExitStack
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from anyio.from_thread import start_blocking_portal

from everloop_client import AsyncEverloop, Everloop
from tests.support.tcp_proxy import TcpProxy


class Blocking:
    """Lets a sync test drive an object of the async client, on an event loop in another thread."""

    def __init__(self, portal, target):
        self._portal, self._target = portal, target

    def __getattr__(self, name):
        value = getattr(self._target, name)
        return partial(self._call, value) if inspect.ismethod(value) else value

    def __iter__(self):
        iterator = aiter(self._target)
        try:
            while (item := self._call(anext, iterator, self)) is not self:
                yield item
        finally:
            self._call(iterator.aclose)

    def _call(self, function, /, *arguments, **keywords):
        async def call():
            result = function(*arguments, **keywords)
            return await result if inspect.isawaitable(result) else result

        result = self._portal.call(call)
        is_async = hasattr(type(result), "__aiter__") or isinstance(result, AsyncEverloop)
        return Blocking(self._portal, result) if is_async else result


@pytest.fixture(params=["sync", "async"])
def connect(request):
    """A function that makes a client, of each kind in turn."""
    with ExitStack() as stack:
        portal = stack.enter_context(start_blocking_portal())

        def make(url, **options):
            options = {"api_key": "", "patience": 30} | options
            if request.param == "sync":
                return stack.enter_context(Everloop(url, **options))
            stack.callback((client := Blocking(portal, AsyncEverloop(url, **options))).aclose)
            return client

        yield make


@pytest.fixture
def client(connect, service):
    return connect(service.url)


@pytest.fixture
def network(service):
    """A relay in front of the shared service, whose connections a test can silence."""
    with TcpProxy(service.url) as relay:
        relay.address = f"http://127.0.0.1:{relay.port}"
        yield relay


class Canned(ThreadingHTTPServer):
    """Plays a proxy or a newer service. It gives the prepared answers in order, and then repeats the last."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.requests = [], []

    def add(self, status, body="", media_type="text/html", **headers):
        self.answers.append((status, body, {"Content-Type": media_type} | headers))

    def add_json(self, value):
        self.add(200, json.dumps(value), "application/json")

    def add_problem(self, status, code, **headers):
        body = json.dumps({"status": status, "code": code, "detail": "No."})
        self.add(status, body, "application/problem+json", **headers)

    def add_events(self, **by_id):
        frames = (f"id: {id_}\ndata: {json.dumps({'send_index': 1} | event)}\n\n" for id_, event in by_id.items())
        self.add(200, "".join(frames), "text/event-stream")


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answers = self.server.answers
        self.server.requests.append(self)
        status, body, headers = answers.pop(0) if answers[1:] else answers[0]
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body.encode())

    do_GET = do_POST = do_DELETE = answer


@pytest.fixture
def canned():
    with Canned() as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
