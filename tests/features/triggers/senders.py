"""Senders of signed deliveries. Those of Standard Webhooks and Slack sign with the vendor's own library."""

import hmac
import json
import time
from base64 import b64encode
from datetime import UTC, datetime

import httpx
from slack_sdk.signature import SignatureVerifier
from standardwebhooks import Webhook

from tests.support.client import ok
from tests.support.model import unique

SECRET = "whsec_" + b64encode(b"a secret for the tests only").decode()


def standard_headers(body, id_, secret=SECRET, age=0):
    seconds = int(time.time() - age)
    signature = Webhook(secret).sign(id_, datetime.fromtimestamp(seconds, UTC), body)
    return {"webhook-id": id_, "webhook-timestamp": str(seconds), "webhook-signature": signature}


def slack_headers(body, id_=None, secret=SECRET, age=0):
    seconds = str(int(time.time() - age))
    signature = SignatureVerifier(secret).generate_signature(timestamp=seconds, body=body)
    return {"X-Slack-Request-Timestamp": seconds, "X-Slack-Signature": signature}


def github_headers(body, id_, secret=SECRET, age=0):
    signature = hmac.new(secret.encode(), body.encode(), "sha256").hexdigest()
    return {"X-GitHub-Delivery": id_, "X-Hub-Signature-256": f"sha256={signature}"}


def stripe_headers(body, id_=None, secret=SECRET, age=0):
    seconds = int(time.time() - age)
    signature = hmac.new(secret.encode(), f"{seconds}.{body}".encode(), "sha256").hexdigest()
    return {"Stripe-Signature": f"t={seconds},v1={signature}"}


SIGNERS = {"standard": standard_headers, "slack": slack_headers, "github": github_headers, "stripe": stripe_headers}


def slack_event(**event):
    """Return an Events API payload, with the fields that the tests of Slack's Bolt for Python give one."""
    mention = {
        "type": "app_mention",
        "text": "<@W111> Hi",
        "user": "W222",
        "channel": "C111",
        "ts": "1595926230.009600",
    }
    envelope = {"token": "verification-token", "team_id": "T111", "api_app_id": "A111", "type": "event_callback"}
    return envelope | {"event_id": unique("Ev"), "event_time": 1595926230, "event": mention | event}


class Sender:
    """A trigger of a tenant that has the agent `support`, and the system that posts to it."""

    def __init__(self, tenant, name="orders", **spec):
        self.tenant, self.path = tenant, f"/triggers/{name}"
        self.spec = {"scheme": "standard", "agent": "support", "session": "order-{{ payload.order }}"} | spec
        self.inbound = self.put(secret=SECRET)["path"]

    def put(self, **changes):
        return ok(self.tenant.api.put(self.path, json=self.spec | changes))

    def post(self, payload, id_=None, headers=None, service=None, **signing):
        body = payload if isinstance(payload, str) else json.dumps(payload)
        signed = SIGNERS[self.spec["scheme"]](body, id_ or unique("msg"), **signing)
        url = (service or self.tenant.service).url + self.inbound
        return httpx.post(url, content=body, headers=signed | (headers or {}), trust_env=False, timeout=40)

    def deliveries(self, **params):
        """Return the trigger's deliveries, oldest first."""
        return self.tenant.api.all(f"{self.path}/deliveries", order="asc", **params)
