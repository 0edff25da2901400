"""How each kind of sender signs a delivery, and what tells one of its deliveries from another."""

import hmac
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any, Literal

from everloop.domain.clock import now
from everloop.domain.errors import Unauthorized
from everloop.features.triggers.templates import value_at

SchemeName = Literal["standard", "slack", "github", "stripe"]
Headers = Mapping[str, str]

TOLERANCE = timedelta(minutes=5)
"""How far a signed timestamp may be from the time here. The libraries of Slack and Standard Webhooks allow the same."""


class Scheme:
    """One way of signing. By default a delivery is known by the hash of its body."""

    header: str
    """The header that holds the signature."""
    memory: timedelta | None = timedelta(days=31)
    """How long a repeat is recognised. That is far beyond `TOLERANCE`, because a sender signs each retry afresh."""

    def verify(self, secrets: Sequence[str], headers: Headers, body: bytes) -> None:
        """Raise `Unauthorized` unless one of the secrets signed this body lately."""
        time = self.time(headers)
        # `compare_digest` takes no text outside ASCII, which a header may hold.
        given = [signature.encode() for signature in self.signatures(_required(headers, self.header))]
        expected = [self.sign(secret, headers, time, body).encode() for secret in secrets]
        if not any(hmac.compare_digest(ours, theirs) for ours in expected for theirs in given):
            raise Unauthorized("invalid_signature", f"The {self.header} header does not match the trigger's secret.")
        if time and abs(now() - time) > TOLERANCE:
            detail = f"The delivery was signed at {time:%Y-%m-%d %H:%M:%S} UTC, which is over five minutes from now."
            raise Unauthorized("stale_delivery", detail)

    def check_secret(self, secret: str) -> None:
        """Raise ValueError if this cannot be a secret of the scheme."""

    def time(self, headers: Headers) -> datetime | None:
        """Return the time at which the delivery says that it was signed."""
        return None

    def signatures(self, header: str) -> list[str]:
        return [header]

    def sign(self, secret: str, headers: Headers, time: datetime | None, body: bytes) -> str:
        raise NotImplementedError

    def delivery_id(self, headers: Headers, payload: Any) -> Any:
        """Return the id that a delivery keeps when it is sent again. It must be something that the signature covers."""
        return None


class _Standard(Scheme):
    header = "webhook-signature"

    def check_secret(self, secret: str) -> None:
        key = secret.removeprefix("whsec_")
        if not re.fullmatch(r"[A-Za-z0-9+/]{8,}={0,2}", key) or len(key.rstrip("=")) % 4 == 1:
            raise ValueError("a Standard Webhooks secret is whsec_ and then base64")

    def time(self, headers: Headers) -> datetime:
        return _time(_required(headers, "webhook-timestamp"))

    def signatures(self, header: str) -> list[str]:
        return header.split()

    def sign(self, secret: str, headers: Headers, time: datetime | None, body: bytes) -> str:
        from standardwebhooks import Webhook

        # The library's own `verify` would use the machine's clock.
        assert time
        return Webhook(secret).sign(_required(headers, "webhook-id"), time, body)

    def delivery_id(self, headers: Headers, payload: Any) -> Any:
        return headers["webhook-id"]


class _Slack(Scheme):
    header = "x-slack-signature"

    def time(self, headers: Headers) -> datetime:
        return _time(_required(headers, "x-slack-request-timestamp"))

    def sign(self, secret: str, headers: Headers, time: datetime | None, body: bytes) -> str:
        assert time
        return "v0=" + _hex_hmac(secret, b"v0:%d:%b" % (time.timestamp(), body))

    def delivery_id(self, headers: Headers, payload: Any) -> Any:
        return value_at(payload, "payload.event_id")


class _GitHub(Scheme):
    """GitHub signs neither a time nor `X-GitHub-Delivery`, so a copy stays valid, and must be known for good."""

    header = "x-hub-signature-256"
    memory = None

    def sign(self, secret: str, headers: Headers, time: datetime | None, body: bytes) -> str:
        return "sha256=" + _hex_hmac(secret, body)


class _Stripe(Scheme):
    header = "stripe-signature"

    def time(self, headers: Headers) -> datetime:
        return _time(next(iter(_fields(_required(headers, self.header), "t")), ""))

    def signatures(self, header: str) -> list[str]:
        return _fields(header, "v1")

    def sign(self, secret: str, headers: Headers, time: datetime | None, body: bytes) -> str:
        assert time
        return _hex_hmac(secret, b"%d.%b" % (time.timestamp(), body))

    def delivery_id(self, headers: Headers, payload: Any) -> Any:
        return value_at(payload, "payload.id")


SCHEMES: Mapping[SchemeName, Scheme] = {
    "standard": _Standard(),
    "slack": _Slack(),
    "github": _GitHub(),
    "stripe": _Stripe(),
}


def _required(headers: Headers, name: str) -> str:
    if value := headers.get(name):
        return value
    raise Unauthorized("invalid_signature", f"The delivery has no {name} header. Check the trigger's scheme.")


def _time(seconds: str) -> datetime:
    if not re.fullmatch("[0-9]{1,11}", seconds):
        raise Unauthorized("invalid_signature", "The delivery's timestamp is not a number of seconds since 1970.")
    return datetime.fromtimestamp(int(seconds), UTC)


def _fields(header: str, name: str) -> list[str]:
    return [each.removeprefix(f"{name}=") for each in header.split(",") if each.startswith(f"{name}=")]


def _hex_hmac(secret: str, message: bytes) -> str:
    return hmac.new(secret.encode(), message, sha256).hexdigest()
