"""What the tests of attached files share. The tools are in `tests/support/plugin.py`."""

from tests.support.model import calls, script

REPORT = {"type": "python", "name": "make_report"}
SLOW_REPORT = {"type": "python", "name": "fetch_report"}
TABLE = b"item,price\ntea,3\n"


def asks_for_report(**arguments):
    return script(calls("make_report", **arguments), {"text": "Here it is."})


def names(holder):
    return [file["filename"] for file in holder["files"]]


def download(api, file):
    return api.get(api.base_url.join(file["url"]))
