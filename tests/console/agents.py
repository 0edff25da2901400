"""Agents for the editor's tests, and the parts of its form."""

from tests.support.client import ok
from tests.support.model import unique

INVOICES = {
    "openapi": "3.1.0",
    "info": {"title": "Billing", "version": "1"},
    "servers": [{"url": "https://billing.example"}],
    "paths": {"/invoices": {"get": {"operationId": "listInvoices"}, "post": {"operationId": "addInvoice"}}},
}
ORDER = {"type": "object", "properties": {"order": {"type": "string", "description": "Its id."}}, "required": ["order"]}


def stored(api, **spec):
    """Store a new agent, and return its path in the API and in the console."""
    ok(api.put(path := f"/agents/{unique('agent')}", json=spec))
    return path


def one_of_each_kind(model):
    """Return a tool of every kind that needs no plugin."""
    url = model.endpoint().url
    return [
        {
            "type": "http",
            "name": "refund",
            "url": url,
            "parameters": ORDER,
            "headers": {"X-Key": "k"},
            "approval": True,
        },
        {"type": "openapi", "name": "billing", "document": INVOICES, "operations": ["listInvoices"]},
        {"type": "mcp", "name": "docs", "url": url},
        {"type": "builtin", "name": "timers"},
        {"type": "client", "name": "pick_file"},
    ]


def card(page, name):
    return page.get_by_role("group", name=name, exact=True)


def field(place, label):
    return place.get_by_label(label, exact=True)
