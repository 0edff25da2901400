"""A server on loopback that records each request exactly as it arrives, and serves the pages that it is given."""

import threading
from contextlib import contextmanager
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support.model import script


class Seen(NamedTuple):
    line: str
    """The method and the target, such as `GET /orders?page=2`."""
    headers: Message
    body: str


class _Handler(BaseHTTPRequestHandler):
    def _answer(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0)).decode()
        self.server.seen.append(Seen(self.requestline.rpartition(" ")[0], self.headers, body))
        if page := self.server.pages.get(self.path.partition("?")[0], (200, {}, b"ok")):
            status, headers, body = page
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _answer

    def log_message(self, *_):
        pass


class Echo(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen = []
        self.pages = {}
        """A status, headers and a body for each path. None closes the connection with no answer."""

    @property
    def lines(self):
        return [request.line for request in self.seen]


@contextmanager
def running_echo():
    with Echo() as echo:
        threading.Thread(target=echo.serve_forever, args=(0.01,), daemon=True).start()
        yield echo
        echo.shutdown()


def results(session, name, *arguments):
    """Have the model call a tool once with each set of arguments, and return what it is told."""
    step = {"tools": [{"name": name, "args": each} for each in arguments]}
    send = session.send(script(step, {"text": "Done."}))
    assert send["status"] == "completed", send
    texts = {message["tool_call_id"]: message["text"] for message in session.messages("tool")}
    return [texts[call["id"]] for call in session.messages("assistant")[-2]["tool_calls"]]
