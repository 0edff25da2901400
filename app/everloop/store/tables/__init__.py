"""The database schema. Every change here needs a migration in `alembic/versions`.

A table whose rows belong to a session has `session_id` first in its primary key, so the data can be sharded by session.
Most columns are explained on the matching dataclass in `domain`.

JSON columns are `json`, not `jsonb`: reordered keys would change prompts and break providers' caches.
"""

from everloop.store.tables.base import SCHEMA, Time, metadata
from everloop.store.tables.context import (
    dialogue_terms,
    entries,
    folds,
    message_terms,
    projections,
    prompt_texts,
    seen_urls,
    url_scans,
    working_sets,
)
from everloop.store.tables.conversation import (
    events,
    files,
    hook_events,
    messages,
    rounds,
    sends,
    sessions,
    signals,
    timers,
    tool_calls,
)
from everloop.store.tables.deliveries import (
    trigger_deliveries,
    trigger_receipts,
    triggers,
    webhook_deliveries,
    webhooks,
)
from everloop.store.tables.inbox import feed_entries, feeds, title_requests
from everloop.store.tables.requests import (
    chat_replies,
    conversation_items,
    conversations,
    idempotency_keys,
    keyed_requests,
    keyed_responses,
)
from everloop.store.tables.service import (
    deleted_workspaces,
    facts,
    link_key,
    outages,
    processes,
    restore_marker,
    set_aside_items,
)
from everloop.store.tables.spending import charges, daily_costs, daily_usage, rates, shared_counts, user_budgets
from everloop.store.tables.tenancy import (
    agent_versions,
    agents,
    configured_agents,
    credentials,
    inline_agent_uses,
    keys,
    projects,
    tenants,
    tokens,
)
from everloop.store.tables.workflow import workflow_agents, workflow_nodes, workflow_runs, workflow_versions, workflows

__all__ = [
    "SCHEMA",
    "Time",
    "agent_versions",
    "agents",
    "charges",
    "chat_replies",
    "configured_agents",
    "conversation_items",
    "conversations",
    "credentials",
    "daily_costs",
    "daily_usage",
    "deleted_workspaces",
    "dialogue_terms",
    "entries",
    "events",
    "facts",
    "feed_entries",
    "feeds",
    "files",
    "folds",
    "hook_events",
    "idempotency_keys",
    "inline_agent_uses",
    "keyed_requests",
    "keyed_responses",
    "keys",
    "link_key",
    "message_terms",
    "messages",
    "metadata",
    "outages",
    "processes",
    "projections",
    "projects",
    "prompt_texts",
    "rates",
    "restore_marker",
    "rounds",
    "seen_urls",
    "sends",
    "sessions",
    "set_aside_items",
    "shared_counts",
    "signals",
    "tenants",
    "timers",
    "title_requests",
    "tokens",
    "tool_calls",
    "trigger_deliveries",
    "trigger_receipts",
    "triggers",
    "url_scans",
    "user_budgets",
    "webhook_deliveries",
    "webhooks",
    "workflow_agents",
    "workflow_nodes",
    "workflow_runs",
    "workflow_versions",
    "workflows",
    "working_sets",
]
