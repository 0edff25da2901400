"""Reads the documents of an agent's `openapi` entries when it is saved. No send ever fetches or parses one."""

from typing import Literal

from everloop.domain import offload, secrets
from everloop.domain.agent import AgentSpec, OpenApiToolSpec
from everloop.domain.endpoint import origin_of
from everloop.domain.errors import Invalid
from everloop.domain.operation import ResolvedApi
from everloop.store import agents
from everloop.store.database import Database
from everloop.tools.openapi.reading import read_api
from everloop.tools.outbound import Download, OutboundClient, OutboundError
from everloop.tools.response_text import decode

Fetch = Literal["always", "if_new", "never"]
"""`if_new` uses what a stored version read, so that a start needs no other host. `never` is for a transaction."""

_MAX_ENTRIES = 20
_MAX_DOCUMENT_BYTES = 20 * 2**20
_FETCH_SECONDS = 20
_ACCEPT = {"Accept": "application/json, application/yaml, */*;q=0.8"}


class OpenApiResolver:
    """Fills in `resolved` and `url`, and drops an inline document, which may be many times their size."""

    def __init__(self, db: Database, outbound: OutboundClient) -> None:
        self._db = db
        self._outbound = outbound

    async def resolve(
        self, tenant_id: str, name: str | None, agent: AgentSpec, prefix: str = "", fetch: Fetch = "always"
    ) -> AgentSpec:
        """Return the spec with every entry resolved, or raise `Invalid`. An inline agent has no name."""
        if not (positions := [at for at, entry in enumerate(agent.tools) if entry.type == "openapi"]):
            return agent
        if len(positions) > _MAX_ENTRIES:
            raise Invalid((f"{prefix}tools", f"an agent may have {_MAX_ENTRIES} entries of the type openapi"))
        _, stored = (await agents.find(self._db, tenant_id, name) if name else None) or (None, {})
        versions = await agents.all_versions(self._db, tenant_id, name) if name and fetch == "if_new" else []
        entries = (entry for version in versions for entry in version.spec.tools if entry.type == "openapi")
        known = {(entry.name, entry.digest): entry.resolved for entry in entries}
        tools = list(agent.tools)
        for position in positions:
            entry, field = tools[position], f"{prefix}tools.{position}"
            assert entry.type == "openapi"
            if entry.document_url and secrets.mask_url(entry.document_url) != entry.document_url:
                raise Invalid((f"{field}.document", "the agent's readers can see this URL; put its key in headers"))
            resolved = entry.resolved if entry.is_resolved else None
            if entry.document_url:
                resolved = resolved or known.get((entry.name, entry.digest))
                resolved = resolved or await self._fetch(entry, stored, fetch, field)
            elif entry.document is not None:
                resolved = await offload.in_thread(read_api, entry, entry.document, None, field)
            if not resolved:
                raise Invalid((f"{field}.document", "give the document; an inline one is needed again to choose anew"))
            changes = {"document": entry.document_url, "resolved": resolved, "url": _url(entry, resolved, field)}
            tools[position] = entry.model_copy(update=changes)
        return agent.model_copy(update={"tools": tools})

    async def _fetch(self, entry: OpenApiToolSpec, stored: secrets.Secrets, fetch: Fetch, field: str) -> ResolvedApi:
        if fetch == "never":
            raise Invalid((f"{field}.document", "it is not fetched here; give it inline, or store the agent by name"))
        url, headers = entry.document_url or "", {}
        if entry.url and origin_of(entry.url) == origin_of(url):
            headers = secrets.resolve(secrets.Endpoint(entry.name, entry.url, entry, field), stored).headers
        try:
            download = await self._outbound.download(
                "GET", url, _ACCEPT | headers, None, _FETCH_SECONDS, _MAX_DOCUMENT_BYTES
            )
        except OutboundError as error:
            raise Invalid((f"{field}.document", f"it could not be fetched. {error}")) from None
        if fault := _download_fault(download):
            raise Invalid((f"{field}.document", fault))
        text = await offload.in_thread(decode, download)
        return await offload.in_thread(read_api, entry, text, str(download.url), field)


def _download_fault(download: Download) -> str | None:
    if download.status in (401, 403):
        return (
            f"its URL answered {download.status}; `headers` go with it only if `url` is given and has the same origin"
        )
    if download.status != 200:
        return f"its URL answered {download.status}"
    return f"it is over {_MAX_DOCUMENT_BYTES} bytes" if download.truncated else None


def _url(entry: OpenApiToolSpec, resolved: ResolvedApi, field: str) -> str:
    if entry.url:
        return entry.url
    if not resolved.server:
        raise Invalid((f"{field}.url", "give the API's base URL, since the document has no whole one under `servers`"))
    # Whoever controls the document would otherwise choose where the secrets go.
    is_elsewhere = entry.document_url and origin_of(entry.document_url) != origin_of(resolved.server)
    if is_elsewhere and (entry.headers or entry.secret):
        why = f"the document names {resolved.server}, on another origin; give that as the url to send it your secrets"
        raise Invalid((f"{field}.url", why))
    return resolved.server
