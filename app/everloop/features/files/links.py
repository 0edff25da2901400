"""Short-lived links to one file each. They need no header, so a chat client's plain `<a>` or `<img>` can open them."""

import hmac
from base64 import urlsafe_b64encode
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import quote

from everloop.api.auth import DOWNLOADS_PREFIX
from everloop.domain.caller import Caller
from everloop.domain.clock import now
from everloop.domain.errors import Forbidden
from everloop.domain.jsontext import dump
from everloop.features.files import queries
from everloop.store.database import Database, retry_on_outage


@dataclass(frozen=True, slots=True)
class FileAddress:
    tenant_id: str
    session_id: str
    file_id: str


@dataclass(frozen=True, slots=True)
class FileLink:
    url: str
    expires_at: datetime


class LinkSigner:
    """Signs and checks links, with a key that all processes read from the database."""

    def __init__(self, db: Database, lifetime_seconds: int, public_url: str | None) -> None:
        self._db = db
        self._lifetime = timedelta(seconds=lifetime_seconds)
        self._public_url = public_url
        self._key: bytes | None = None

    async def load_key(self) -> None:
        self._key = await retry_on_outage(lambda: queries.link_key(self._db))

    def link(self, request_base: str, address: FileAddress, caller: Caller) -> FileLink:
        """Make a link that ends if the caller's key or token is revoked.

        `request_base` is the service's address as the current request names it.
        """
        issuer = (caller.user.token_hash if caller.user else caller.key_id) or ""
        expires_at = (now() + self._lifetime).replace(microsecond=0)
        expires = str(int(expires_at.timestamp()))
        path = "/".join(quote(part, safe="") for part in (address.tenant_id, address.session_id, address.file_id))
        # What grants access is in the query, which no log of the service shows.
        query = f"expires={expires}&issuer={issuer}&signature={self._signature(address, expires, issuer)}"
        return FileLink(f"{(self._public_url or request_base).rstrip('/')}{DOWNLOADS_PREFIX}{path}?{query}", expires_at)

    async def check(self, address: FileAddress, expires: str, issuer: str, signature: str) -> None:
        """Raise `Forbidden` unless these are the parts of a link that still works."""
        if not hmac.compare_digest(signature.encode(), self._signature(address, expires, issuer).encode()):
            raise Forbidden("invalid_link", "This link is incomplete or was changed.")
        if int(expires) < now().timestamp():
            raise Forbidden("link_expired", "This link has expired. Open the conversation again to get a new one.")
        if issuer and not await queries.is_unrevoked(self._db, issuer):
            raise Forbidden("link_revoked", "The key or token that made this link was revoked. Get a new link.")

    def _signature(self, address: FileAddress, expires: str, issuer: str) -> str:
        assert self._key
        signed = dump([address.tenant_id, address.session_id, address.file_id, expires, issuer]).encode()
        return urlsafe_b64encode(hmac.digest(self._key, signed, "sha256")).decode().rstrip("=")
