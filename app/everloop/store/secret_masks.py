"""Masks what releases up to 0.2.0 stored: it marks each agent version's secrets, and takes keys out of URLs.

A migration cannot do this, because the names of the secrets are encrypted with their values.
"""

from dataclasses import replace
from typing import Any

from sqlalchemy import Text, bindparam, cast, exists, or_, select, update
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.agent import AgentSpec
from everloop.domain.secrets import MASK, Endpoint, Secrets, ToolSecrets, endpoints_of, find, mask_url, split
from everloop.store.agents import read_secrets
from everloop.store.database import Database, Transaction
from everloop.store.query import Query
from everloop.store.tables import agent_versions, agents, facts, webhooks

_FACT = "secret_masks"
_IS_DONE = Query(select(facts.c.name).where(facts.c.name == _FACT))
_BEGIN = Query(insert(facts).values(name=_FACT, value="added").on_conflict_do_nothing().returning(facts.c.name))
_has_query = exists().where(agent_versions.c.agent_id == agents.c.id, cast(agent_versions.c.spec, Text).like("%?%=%"))
_NEXT_AGENTS = Query(
    select(agents.c.id, agents.c.secrets)
    .where(agents.c.id > bindparam("after"), or_(cast(agents.c.secrets, Text) != "{}", _has_query))
    .order_by(agents.c.id)
    .limit(100)
)
_of_agent = agent_versions.c.agent_id == bindparam("agent")
_VERSIONS = Query(
    select(agent_versions.c.version, agent_versions.c.spec).where(_of_agent).order_by(agent_versions.c.version.desc())
)
_REWRITE_SECRETS = Query(update(agents).where(agents.c.id == bindparam("agent")).values(secrets=bindparam("sealed")))
_REWRITE = Query(
    update(agent_versions)
    .where(_of_agent, agent_versions.c.version == bindparam("number"))
    .values(spec=bindparam("body"))
)
_WEBHOOKS = Query(select(webhooks.c.id, webhooks.c.url, webhooks.c.secret))
_REWRITE_WEBHOOK = Query(
    update(webhooks)
    .where(webhooks.c.id == bindparam("webhook"))
    .values(url=bindparam("shown"), secret=bindparam("sealed"))
)


async def add_once(db: Database) -> None:
    """Add the masks, unless that has been done. Another process that starts meanwhile waits for it."""
    if await db.first(_IS_DONE):
        return
    async with db.transaction() as tx:
        if not await tx.first(_BEGIN):
            return
        after = 0
        while rows := await tx.all(_NEXT_AGENTS, after=after):
            after = rows[-1]["id"]
            for row in rows:
                await _add_to_versions(tx, row["id"], read_secrets(tx, row))
        for webhook_id, url, stored in await tx.all(_WEBHOOKS):
            sealed = _seal_if_possible(tx, tx.cipher.open(stored) | {"url": url})
            await tx.all(_REWRITE_WEBHOOK, webhook=webhook_id, shown=mask_url(url), sealed=sealed)


async def _add_to_versions(tx: Transaction, agent_id: int, stored: Secrets) -> None:
    kept = {mask_url(name): found for name, found in stored.items()}
    for number, body in await tx.all(_VERSIONS, agent=agent_id):
        spec = AgentSpec.model_validate(body)
        original = spec.model_copy(deep=True)
        for endpoint in endpoints_of(spec):
            _keep_keys(endpoint, number, stored, kept)
        # A tool that has secrets now is taken to have had them at its earlier URLs too.
        own = {name: replace(kept.get(name) or find(kept, name, url), url=url) for name, url, *_ in endpoints_of(spec)}
        if (marked := split(spec, own)[0]) != original:
            await tx.all(_REWRITE, agent=agent_id, number=number, body=marked.model_dump(mode="json"))
    await tx.all(_REWRITE_SECRETS, agent=agent_id, sealed=_seal_if_possible(tx, kept))


def _keep_keys(endpoint: Endpoint, version: int, stored: Secrets, kept: Secrets) -> None:
    """Add the keys in an endpoint's URL to `kept`, so that a session that is pinned to its version still sends them."""
    url, shown = endpoint.url, mask_url(endpoint.url)
    found = find(kept, endpoint.name, shown)
    if url in (shown, found.url):
        return
    own = next((each for name, each in stored.items() if (mask_url(name), each.url) == (endpoint.name, url)), None)
    if MASK not in found.url:
        if not own and (found.headers or found.secret):
            return  # The key was changed since. The version gets the new one, as it gets the new headers.
        # Another key has this masked URL. A fragment tells the two apart, and is never sent.
        url = vars(endpoint.spec)["url"] = f"{url}#{version}.{endpoint.field}"
    kept[mask_url(url)] = replace(own, url=url) if own else ToolSecrets(url)


def _seal_if_possible(tx: Transaction, secrets: dict[str, Any]) -> Any:
    """With no key, these secrets were stored in clear already. They are encrypted once a key is set."""
    return tx.cipher.seal(secrets) if tx.cipher.has_key else secrets
