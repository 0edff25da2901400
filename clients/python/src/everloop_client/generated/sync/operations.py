# Written by openapi/generate.py from openapi.json. Do not edit.
"""The API's operations."""

from collections.abc import Generator
from datetime import datetime
from typing import Any, Literal, Unpack, cast

from everloop_client import types as t
from everloop_client.generated.sync.events import EventStream, UserEventStream
from everloop_client.generated.sync.pages import Pages
from everloop_client.generated.sync.transport import Transport
from everloop_client.primitives import invoke
from everloop_client.request import FileContent, Id, build, name_of, read_file


class Operations:
    """The methods that are each one route of the API."""

    _transport: Transport

    def list_session_sends(
        self,
        session_id: Id,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
        include_superseded: bool | None = None,
        include_silent: bool | None = None,
    ) -> Pages[t.Send, t.SendPage]:
        """List a session's sends."""
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/sessions/{session_id}/sends",
                session_id,
                query={
                    "limit": limit,
                    "cursor": cursor,
                    "order": order,
                    "include_superseded": include_superseded,
                    "include_silent": include_silent,
                },
            ),
            "data",
        )

    def get_send(self, session_id: Id, index: int, /) -> t.Send:
        """Get one send, with its status, output and usage."""
        return cast(
            t.Send, self._transport.json(build("GET", "/v1/sessions/{session_id}/sends/{index}", session_id, index))
        )

    def abort(self, session_id: Id, /, *, idempotency_key: str | None = None, **body: Unpack[t.Abort]) -> t.Session:
        """Abort the current send, and respond once it has ended. An idle session is left as it is."""
        return cast(
            t.Session,
            self._transport.json(
                build("POST", "/v1/sessions/{session_id}/abort", session_id, body=body, key=idempotency_key)
            ),
        )

    def abort_send(
        self, session_id: Id, index: int, /, *, idempotency_key: str | None = None, **body: Unpack[t.Abort]
    ) -> t.Send:
        """Abort a queued, running or waiting send, and respond once it has ended."""
        return cast(
            t.Send,
            self._transport.json(
                build(
                    "POST",
                    "/v1/sessions/{session_id}/sends/{index}/abort",
                    session_id,
                    index,
                    body=body,
                    key=idempotency_key,
                )
            ),
        )

    def dismiss_send(self, session_id: Id, index: int, /, *, idempotency_key: str | None = None) -> t.Send:
        """Take a failed send out of `GET /sends` and of bulk resumes. It can still be resumed by itself."""
        return cast(
            t.Send,
            self._transport.json(
                build("POST", "/v1/sessions/{session_id}/sends/{index}/dismiss", session_id, index, key=idempotency_key)
            ),
        )

    def withdraw_steers(self, session_id: Id, index: int, /, *, idempotency_key: str | None = None) -> None:
        """Withdraw the steers that the send's model has not seen yet. Each is kept as an aborted send."""
        self._transport.json(
            build("DELETE", "/v1/sessions/{session_id}/sends/{index}/inbox", session_id, index, key=idempotency_key)
        )

    def create_session(self, /, *, idempotency_key: str | None = None, **body: Unpack[t.NewSession]) -> t.Session:
        """Create a session, which is one conversation with an agent."""
        return cast(t.Session, self._transport.json(build("POST", "/v1/sessions", body=body, key=idempotency_key)))

    def list_sessions(
        self,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
        status: Literal["idle", "running", "waiting"] | None = None,
        user: str | None = None,
        agent: str | None = None,
        project: str | None = None,
        opened_by: str | None = None,
        unread: bool | None = None,
    ) -> Pages[t.Session, t.SessionListPage]:
        """List sessions, the most recently active first."""
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/sessions",
                query={
                    "limit": limit,
                    "cursor": cursor,
                    "order": order,
                    "status": status,
                    "user": user,
                    "agent": agent,
                    "project": project,
                    "opened_by": opened_by,
                    "unread": unread,
                },
            ),
            "data",
        )

    def get_session(self, session_id: Id, /) -> t.Session:
        """Get a session, with its last send and its pending calls."""
        return cast(t.Session, self._transport.json(build("GET", "/v1/sessions/{session_id}", session_id)))

    def update_session(
        self, session_id: Id, /, *, idempotency_key: str | None = None, **body: Unpack[t.SessionEdit]
    ) -> t.Session:
        """Change a session. A field that is left out keeps its value, and `metadata` is merged.

        New instructions apply from the next model call, and a new agent from the next send that starts.
        """
        return cast(
            t.Session,
            self._transport.json(
                build("PATCH", "/v1/sessions/{session_id}", session_id, body=body, key=idempotency_key)
            ),
        )

    def delete_session(self, session_id: Id, /, *, idempotency_key: str | None = None) -> None:
        """Stop the session's work, and delete it with everything that belongs to it."""
        self._transport.json(build("DELETE", "/v1/sessions/{session_id}", session_id, key=idempotency_key))

    def list_messages(
        self,
        session_id: Id,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
        include_superseded: bool | None = None,
        include_silent: bool | None = None,
    ) -> Pages[t.Message, t.MessagePage]:
        """List a session's messages: its inputs, the model's replies and the results of tools."""
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/sessions/{session_id}/messages",
                session_id,
                query={
                    "limit": limit,
                    "cursor": cursor,
                    "order": order,
                    "include_superseded": include_superseded,
                    "include_silent": include_silent,
                },
            ),
            "data",
        )

    def add_messages(
        self, session_id: Id, /, *, idempotency_key: str | None = None, **body: Unpack[t.Transcript]
    ) -> t.Session:
        """Append existing history to an idle session. No model is called."""
        return cast(
            t.Session,
            self._transport.json(
                build("POST", "/v1/sessions/{session_id}/messages", session_id, body=body, key=idempotency_key)
            ),
        )

    def stream_session(self, session_id: Id, /, *, after: str | None = None, follow: bool | None = None) -> EventStream:
        """Stream a session's events. The stream stays open from one send to the next."""
        return EventStream(
            self._transport,
            build("GET", "/v1/sessions/{session_id}/events", session_id, query={"follow": follow}),
            session_id,
            after,
            settles=False,
        )

    def stream_user(self, user: str, /, *, after: str | None = None, follow: bool | None = None) -> UserEventStream:
        """Stream the stored events of all of a user's conversations, and the changes to their list, for 30 days
        back.

        An end user may follow only themselves, and gets only the sessions that their token admits.
        """
        return UserEventStream(
            self._transport,
            build("GET", "/v1/users/{user}/events", user, query={"follow": follow}),
            user,
            after,
            settles=False,
        )

    def put_agent(
        self,
        name: str,
        body: t.AgentSpecInput | t.AgentSpecOutput,
        /,
        *,
        if_match: str | None = None,
        if_none_match: str | None = None,
        idempotency_key: str | None = None,
    ) -> t.Agent:
        """Store an agent's spec. A spec that has changed becomes a new version."""
        return cast(
            t.Agent,
            self._transport.json(
                build(
                    "PUT",
                    "/v1/agents/{name}",
                    name,
                    headers={"If-Match": if_match, "If-None-Match": if_none_match},
                    body=body,
                    key=idempotency_key,
                )
            ),
        )

    def get_agent(self, name: str, /) -> t.Agent:
        """Get an agent's latest version, with its secrets masked."""
        return cast(t.Agent, self._transport.json(build("GET", "/v1/agents/{name}", name)))

    def delete_agent(
        self,
        name: str,
        /,
        *,
        if_match: str | None = None,
        if_none_match: str | None = None,
        idempotency_key: str | None = None,
    ) -> None:
        """Delete an agent's name and secrets, and abort its queued sends. Deleting `default` restores the built-in
        agent.

        Its sessions can go on, but make no call that needs a secret. If it was paused, it never runs again: all
        its sends are aborted, later ones too, and its timers are paused.
        """
        self._transport.json(
            build(
                "DELETE",
                "/v1/agents/{name}",
                name,
                headers={"If-Match": if_match, "If-None-Match": if_none_match},
                key=idempotency_key,
            )
        )

    def diff_agent(
        self, name: str, body: t.AgentSpecInput | t.AgentSpecOutput, /, *, idempotency_key: str | None = None
    ) -> t.AgentDiff:
        """Check a spec as a `PUT` would, and show what it would change. Nothing is stored."""
        return cast(
            t.AgentDiff,
            self._transport.json(build("POST", "/v1/agents/{name}/diff", name, body=body, key=idempotency_key)),
        )

    def list_agents(
        self, /, *, limit: int | None = None, cursor: str | None = None, order: Literal["asc", "desc"] | None = None
    ) -> Pages[t.Agent, t.AgentPage]:
        """List the tenant's agents, each at its latest version."""
        return Pages(
            self._transport,
            build("GET", "/v1/agents", query={"limit": limit, "cursor": cursor, "order": order}),
            "data",
        )

    def list_agent_versions(
        self,
        name: str,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
    ) -> Pages[t.Agent, t.AgentPage]:
        """List every stored version of an agent."""
        return Pages(
            self._transport,
            build("GET", "/v1/agents/{name}/versions", name, query={"limit": limit, "cursor": cursor, "order": order}),
            "data",
        )

    def pause_agent(self, name: str, /, *, idempotency_key: str | None = None) -> t.Agent:
        """Pause an agent. New sends wait in their queues, including those from timers. Sends that have started
        continue.
        """
        return cast(t.Agent, self._transport.json(build("POST", "/v1/agents/{name}/pause", name, key=idempotency_key)))

    def unpause_agent(self, name: str, /, *, idempotency_key: str | None = None) -> t.Agent:
        """Let the agent's queued sends start again."""
        return cast(
            t.Agent, self._transport.json(build("POST", "/v1/agents/{name}/unpause", name, key=idempotency_key))
        )

    def list_approvals(self, session_id: Id, /) -> Pages[t.RememberedApproval, t.RememberedApprovalPage]:
        """List the session's remembered approvals. An end user gets those that they gave."""
        return Pages(self._transport, build("GET", "/v1/sessions/{session_id}/approvals", session_id), "data")

    def forget_approvals(self, session_id: Id, /, *, idempotency_key: str | None = None) -> None:
        """Forget the session's remembered approvals, so that those calls ask again. An end user forgets only their
        own.
        """
        self._transport.json(build("DELETE", "/v1/sessions/{session_id}/approvals", session_id, key=idempotency_key))

    def forget_approval(self, session_id: Id, approval_id: Id, /, *, idempotency_key: str | None = None) -> None:
        """Forget one remembered approval."""
        self._transport.json(
            build(
                "DELETE",
                "/v1/sessions/{session_id}/approvals/{approval_id}",
                session_id,
                approval_id,
                key=idempotency_key,
            )
        )

    def list_set_aside_items(
        self,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
        job: str | None = None,
        tenant: str | None = None,
    ) -> Pages[t.SetAside, t.SetAsidePage]:
        """List the items that background jobs have set aside, in all tenants. This needs the admin key."""
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/set-aside",
                query={"limit": limit, "cursor": cursor, "order": order, "job": job, "tenant": tenant},
            ),
            "data",
        )

    def retry_set_aside_item(self, item_id: int, /, *, idempotency_key: str | None = None) -> t.SetAside:
        """Have an item tried now. If that works, it leaves the list. This needs the admin key."""
        return cast(
            t.SetAside,
            self._transport.json(build("POST", "/v1/set-aside/{item_id}/retry", item_id, key=idempotency_key)),
        )

    def check_alive(self, /) -> dict[str, str]:
        """Check that the process answers."""
        return cast(dict[str, str], self._transport.once().json(build("GET", "/healthz")))

    def check_ready(self, /) -> dict[str, str]:
        """Check that the process can do its work. `warning`, if present, names the faults that it can work
        without.
        """
        return cast(dict[str, str], self._transport.once().json(build("GET", "/readyz")))

    def get_metrics(self, /) -> str:
        """Get this process's counters and the database's backlog, in Prometheus's text format."""
        return self._transport.once().text(build("GET", "/metrics"))

    def send_ui_message(
        self,
        agent: str,
        body: t.UiChat | dict[str, Any],
        /,
        *,
        sdk: int | None = None,
        idempotency_key: str | None = None,
    ) -> Generator[str, None]:
        """Send a message from `useChat`.

        Give this route as its `api`. A new chat becomes a session, and keeps the history that the request
        holds.
        """
        return self._transport.frames(
            build("POST", "/v1/ai-sdk/{agent}", agent, query={"sdk": sdk}, body=body, key=idempotency_key)
        )

    def rejoin_ui_stream(self, agent: str, chat_id: Id, /, *, sdk: int | None = None) -> Generator[str, None]:
        """Stream the reply that is being written, from its start."""
        return self._transport.frames(
            build("GET", "/v1/ai-sdk/{agent}/{chat_id}/stream", agent, chat_id, query={"sdk": sdk})
        )

    def list_ui_messages(
        self,
        agent: str,
        chat_id: Id,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
    ) -> Pages[t.UiMessage, t.UiMessagePage]:
        """List the conversation as UI messages. `limit` counts sends."""
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/ai-sdk/{agent}/{chat_id}/messages",
                agent,
                chat_id,
                query={"limit": limit, "cursor": cursor, "order": order},
            ),
            "data",
        )

    def run_agent(
        self, agent: str, body: t.RunInput | dict[str, Any], /, *, idempotency_key: str | None = None
    ) -> Generator[str, None]:
        """Run an agent for AG-UI's `HttpAgent`.

        Give this route as its `url`. A run with no new input or answers streams the last reply again.
        """
        return self._transport.frames(build("POST", "/v1/ag-ui/{agent}", agent, body=body, key=idempotency_key))

    def create_chat_completion(
        self,
        body: t.NewCompletion | dict[str, Any],
        /,
        *,
        everloop_session: str | None = None,
        x_openwebui_chat_id: str | None = None,
        x_openwebui_user_id: str | None = None,
        x_openwebui_task: str | None = None,
        idempotency_key: str | None = None,
    ) -> dict[str, Any]:
        """Create a chat completion. `model` names an agent."""
        return cast(
            dict[str, Any],
            self._transport.json(
                build(
                    "POST",
                    "/v1/chat/completions",
                    headers={
                        "everloop-session": everloop_session,
                        "x-openwebui-chat-id": x_openwebui_chat_id,
                        "x-openwebui-user-id": x_openwebui_user_id,
                        "x-openwebui-task": x_openwebui_task,
                    },
                    body={**body, "stream": False},
                    key=idempotency_key,
                )
            ),
        )

    def create_chat_completion_stream(
        self,
        body: t.NewCompletion | dict[str, Any],
        /,
        *,
        everloop_session: str | None = None,
        x_openwebui_chat_id: str | None = None,
        x_openwebui_user_id: str | None = None,
        x_openwebui_task: str | None = None,
        idempotency_key: str | None = None,
    ) -> Generator[str, None]:
        """Create a chat completion. `model` names an agent."""
        return self._transport.frames(
            build(
                "POST",
                "/v1/chat/completions",
                headers={
                    "everloop-session": everloop_session,
                    "x-openwebui-chat-id": x_openwebui_chat_id,
                    "x-openwebui-user-id": x_openwebui_user_id,
                    "x-openwebui-task": x_openwebui_task,
                },
                body={**body, "stream": True},
                key=idempotency_key,
            )
        )

    def create_response(
        self, body: t.NewResponse | dict[str, Any], /, *, idempotency_key: str | None = None
    ) -> dict[str, Any]:
        """Create a response. `model` names an agent, and `conversation` a session."""
        return cast(
            dict[str, Any],
            self._transport.json(build("POST", "/v1/responses", body={**body, "stream": False}, key=idempotency_key)),
        )

    def create_response_stream(
        self, body: t.NewResponse | dict[str, Any], /, *, idempotency_key: str | None = None
    ) -> Generator[str, None]:
        """Create a response. `model` names an agent, and `conversation` a session."""
        return self._transport.frames(
            build("POST", "/v1/responses", body={**body, "stream": True}, key=idempotency_key)
        )

    def list_models(self, /) -> t.OpenAiModels:
        """List every agent as a model."""
        return cast(t.OpenAiModels, self._transport.json(build("GET", "/v1/models")))

    def get_model(self, name: str, /) -> t.OpenAiModel:
        """Get one agent as a model."""
        return cast(t.OpenAiModel, self._transport.json(build("GET", "/v1/models/{name}", name)))

    def create_conversation(
        self, body: t.NewConversation | dict[str, Any], /, *, idempotency_key: str | None = None
    ) -> t.Conversation:
        """Create a conversation. The first response that names it starts a session with its id and its items."""
        return cast(
            t.Conversation, self._transport.json(build("POST", "/v1/conversations", body=body, key=idempotency_key))
        )

    def get_conversation(self, conversation_id: Id, /) -> t.Conversation:
        """Get a conversation."""
        return cast(
            t.Conversation, self._transport.json(build("GET", "/v1/conversations/{conversation_id}", conversation_id))
        )

    def update_conversation(
        self, conversation_id: Id, body: t.ConversationUpdate | dict[str, Any], /, *, idempotency_key: str | None = None
    ) -> t.Conversation:
        """Replace a conversation's metadata."""
        return cast(
            t.Conversation,
            self._transport.json(
                build("POST", "/v1/conversations/{conversation_id}", conversation_id, body=body, key=idempotency_key)
            ),
        )

    def delete_conversation(
        self, conversation_id: Id, /, *, idempotency_key: str | None = None
    ) -> t.DeletedConversation:
        """Delete a conversation, and its session if it has one."""
        return cast(
            t.DeletedConversation,
            self._transport.json(
                build("DELETE", "/v1/conversations/{conversation_id}", conversation_id, key=idempotency_key)
            ),
        )

    def create_conversation_items(
        self,
        conversation_id: Id,
        body: t.NewConversationItems | dict[str, Any],
        /,
        *,
        idempotency_key: str | None = None,
    ) -> t.ConversationItems:
        """Add items to a conversation that no response has named yet."""
        return cast(
            t.ConversationItems,
            self._transport.json(
                build(
                    "POST", "/v1/conversations/{conversation_id}/items", conversation_id, body=body, key=idempotency_key
                )
            ),
        )

    def list_conversation_items(
        self,
        conversation_id: Id,
        /,
        *,
        after: str | None = None,
        limit: int | None = None,
        order: Literal["asc", "desc"] | None = None,
    ) -> t.ConversationItems:
        """List a conversation's items."""
        return cast(
            t.ConversationItems,
            self._transport.json(
                build(
                    "GET",
                    "/v1/conversations/{conversation_id}/items",
                    conversation_id,
                    query={"after": after, "limit": limit, "order": order},
                )
            ),
        )

    def get_conversation_item(self, conversation_id: Id, item_id: Id, /) -> dict[str, Any]:
        """Get one item of a conversation."""
        return cast(
            dict[str, Any],
            self._transport.json(
                build("GET", "/v1/conversations/{conversation_id}/items/{item_id}", conversation_id, item_id)
            ),
        )

    def delete_conversation_item(
        self, conversation_id: Id, item_id: Id, /, *, idempotency_key: str | None = None
    ) -> t.Conversation:
        """Delete an item from a conversation that no response has named yet."""
        return cast(
            t.Conversation,
            self._transport.json(
                build(
                    "DELETE",
                    "/v1/conversations/{conversation_id}/items/{item_id}",
                    conversation_id,
                    item_id,
                    key=idempotency_key,
                )
            ),
        )

    def download_container_file(self, container_id: Id, file_id: Id, /) -> bytes:
        """Download the file of a `container_file_citation`."""
        return self._transport.content(
            build("GET", "/v1/containers/{container_id}/files/{file_id}/content", container_id, file_id)
        )

    def get_caller(self, /) -> t.Caller:
        """Get the tenant and the name that your key or token stands for, and what an end user may reach."""
        return cast(t.Caller, self._transport.json(build("GET", "/v1/me")))

    def create_key(self, /, *, idempotency_key: str | None = None, **body: Unpack[t.NewKey]) -> t.IssuedKey:
        """Create a key, whose holder is an operator of the tenant. This needs the admin key."""
        return cast(t.IssuedKey, self._transport.json(build("POST", "/v1/keys", body=body, key=idempotency_key)))

    def list_keys(
        self,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
        tenant: str | None = None,
    ) -> Pages[t.Key, t.KeyPage]:
        """List keys, without their secrets. This needs the admin key."""
        return Pages(
            self._transport,
            build("GET", "/v1/keys", query={"limit": limit, "cursor": cursor, "order": order, "tenant": tenant}),
            "data",
        )

    def revoke_key(self, key_id: Id, /, *, idempotency_key: str | None = None) -> None:
        """Revoke a key, and the tokens that were made with it. This needs the admin key."""
        self._transport.json(build("DELETE", "/v1/keys/{key_id}", key_id, key=idempotency_key))

    def put_tenant(self, tenant: str, body: t.TenantSpec, /, *, idempotency_key: str | None = None) -> t.Tenant:
        """Create or change a tenant, as the admin. A field left out keeps its value, also within `grants` and
        `limits`.
        """
        return cast(
            t.Tenant, self._transport.json(build("PUT", "/v1/tenants/{tenant}", tenant, body=body, key=idempotency_key))
        )

    def get_tenant(self, tenant: str, /) -> t.Tenant:
        """Get a tenant, with its grants and limits. This needs the admin key."""
        return cast(t.Tenant, self._transport.json(build("GET", "/v1/tenants/{tenant}", tenant)))

    def list_tenants(
        self, /, *, limit: int | None = None, cursor: str | None = None, order: Literal["asc", "desc"] | None = None
    ) -> Pages[t.Tenant, t.TenantPage]:
        """List the tenants. This needs the admin key."""
        return Pages(
            self._transport,
            build("GET", "/v1/tenants", query={"limit": limit, "cursor": cursor, "order": order}),
            "data",
        )

    def create_token(self, /, *, idempotency_key: str | None = None, **body: Unpack[t.NewToken]) -> t.Token:
        """Create a token for a browser. Its holder acts as that end user."""
        return cast(t.Token, self._transport.json(build("POST", "/v1/tokens", body=body, key=idempotency_key)))

    def revoke_tokens(self, /, *, user: str, idempotency_key: str | None = None) -> None:
        """Revoke all of one user's tokens."""
        self._transport.json(build("DELETE", "/v1/tokens", query={"user": user}, key=idempotency_key))

    def list_sends(
        self,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
        all_tenants: bool | None = None,
        status: Literal["queued", "running", "waiting", "completed", "failed", "aborted"] | None = None,
        error_code: Literal[
            "context_overflow",
            "auth",
            "quota",
            "rate_limit",
            "server",
            "timeout",
            "connection",
            "empty_response",
            "invalid_request",
            "invalid_output",
            "hook_failed",
            "crash_loop",
            "user_budget",
            "internal",
            "incomplete",
            "aborted",
            "tool_failed",
            "outcome_unknown",
            "declined",
            "max_iterations",
            "invalid_reference",
            "budget",
            "too_large",
        ]
        | None = None,
        retryable: bool | None = None,
        agent: str | None = None,
        source: Literal["user", "timer", "task", "event", "parent"] | None = None,
        since: str | datetime | None = None,
        until: str | datetime | None = None,
        parked: bool | None = None,
        dismissed: bool | None = None,
        stalled_seconds: float | None = None,
    ) -> Pages[t.TenantSend, t.TenantSendPage]:
        """List the sends of all sessions, the newest first."""
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/sends",
                query={
                    "limit": limit,
                    "cursor": cursor,
                    "order": order,
                    "all_tenants": all_tenants,
                    "status": status,
                    "error_code": error_code,
                    "retryable": retryable,
                    "agent": agent,
                    "source": source,
                    "since": since,
                    "until": until,
                    "parked": parked,
                    "dismissed": dismissed,
                    "stalled_seconds": stalled_seconds,
                },
            ),
            "data",
        )

    def resume_sends(self, /, *, idempotency_key: str | None = None, **body: Unpack[t.BulkResume]) -> t.ResumeReport:
        """Resume the failed sends that match. Workers take them at a bounded rate."""
        return cast(
            t.ResumeReport, self._transport.json(build("POST", "/v1/sends/resume", body=body, key=idempotency_key))
        )

    def abort_sends(self, /, *, idempotency_key: str | None = None, **body: Unpack[t.BulkAbort]) -> t.AbortReport:
        """Abort the queued, running and waiting sends that match. With no filter, abort all of them."""
        return cast(
            t.AbortReport, self._transport.json(build("POST", "/v1/sends/abort", body=body, key=idempotency_key))
        )

    def list_pending(
        self,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
        kind: Literal["approval", "client_tool", "question", "interrupted", "timer"] | None = None,
    ) -> Pages[t.PendingInSession, t.PendingInSessionPage]:
        """List every tool call that waits for a person or a client, the oldest first."""
        return Pages(
            self._transport,
            build("GET", "/v1/pending", query={"limit": limit, "cursor": cursor, "order": order, "kind": kind}),
            "data",
        )

    def get_call(self, session_id: Id, tool_call_id: Id, /) -> t.CallProgress:
        """Get who approved a call, and how it ended. For a child's call, give the child's id as the session."""
        return cast(
            t.CallProgress,
            self._transport.json(
                build("GET", "/v1/sessions/{session_id}/calls/{tool_call_id}", session_id, tool_call_id)
            ),
        )

    def list_children(
        self,
        session_id: Id,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
    ) -> Pages[t.Session, t.SessionPage]:
        """List the session's sub-agents, tasks and workflow runs, the oldest first."""
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/sessions/{session_id}/children",
                session_id,
                query={"limit": limit, "cursor": cursor, "order": order},
            ),
            "data",
        )

    def list_tasks(
        self,
        session_id: Id,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
    ) -> Pages[t.Task, t.TaskPage]:
        """List the children that run in the background.

        An end user needs the scope `tasks`.
        """
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/sessions/{session_id}/tasks",
                session_id,
                query={"limit": limit, "cursor": cursor, "order": order},
            ),
            "data",
        )

    def get_task(self, session_id: Id, task_id: Id, /) -> t.Task:
        """Get a background task, with its result once it has ended.

        An end user needs the scope `tasks`.
        """
        return cast(
            t.Task, self._transport.json(build("GET", "/v1/sessions/{session_id}/tasks/{task_id}", session_id, task_id))
        )

    def abort_task(self, session_id: Id, task_id: Id, /, *, idempotency_key: str | None = None) -> t.Task:
        """Abort a task, and respond once it has ended. This does not wake the session.

        An end user needs the scope `tasks`.
        """
        return cast(
            t.Task,
            self._transport.json(
                build(
                    "POST", "/v1/sessions/{session_id}/tasks/{task_id}/abort", session_id, task_id, key=idempotency_key
                )
            ),
        )

    def list_projections(
        self,
        session_id: Id,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
    ) -> Pages[t.Projection, t.ProjectionPage]:
        """List the projections, which are the short forms of finished sends. `verbatim` mode has none."""
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/sessions/{session_id}/projections",
                session_id,
                query={"limit": limit, "cursor": cursor, "order": order},
            ),
            "data",
        )

    def list_folds(
        self,
        session_id: Id,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
    ) -> Pages[t.Fold, t.FoldPage]:
        """List the folds, which are summaries of earlier sends.

        Each fold includes the one before it, and prompts use the last one that is not discarded.
        """
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/sessions/{session_id}/folds",
                session_id,
                query={"limit": limit, "cursor": cursor, "order": order},
            ),
            "data",
        )

    def search_messages(self, session_id: Id, /, *, q: str, limit: int | None = None) -> Pages[t.Hit, t.HitPage]:
        """Search the session's messages by relevance, as the model's `recall` tool does.

        An end user searches only their own inputs and the replies' text.

        An end user needs the scope `search`.
        """
        return Pages(
            self._transport,
            build("GET", "/v1/sessions/{session_id}/search", session_id, query={"q": q, "limit": limit}),
            "data",
        )

    def search_user_messages(self, user: str, /, *, q: str, limit: int | None = None) -> Pages[t.Hit, t.HitPage]:
        """Search a user's inputs and the replies' text, in their 500 most recently active sessions.

        An end user needs the scope `search`.
        """
        return Pages(
            self._transport, build("GET", "/v1/users/{user}/search", user, query={"q": q, "limit": limit}), "data"
        )

    def explain_prompt(self, session_id: Id, index: int, round: int, /) -> t.Explained:
        """Get the request that the provider was sent in a round, and where each part of it came from."""
        return cast(
            t.Explained,
            self._transport.json(
                build("GET", "/v1/sessions/{session_id}/sends/{index}/rounds/{round}/prompt", session_id, index, round)
            ),
        )

    def put_credentials(
        self, user: str, name: str, body: t.NewCredentials, /, *, idempotency_key: str | None = None
    ) -> t.Credentials:
        """Store headers for this user's calls of the HTTP tools and MCP servers that use this credential.

        They are sent only to `origins`, and replace the agent's headers of the same names.
        """
        return cast(
            t.Credentials,
            self._transport.json(
                build("PUT", "/v1/users/{user}/credentials/{name}", user, name, body=body, key=idempotency_key)
            ),
        )

    def delete_credentials(self, user: str, name: str, /, *, idempotency_key: str | None = None) -> None:
        """Delete one of a user's credentials."""
        self._transport.json(build("DELETE", "/v1/users/{user}/credentials/{name}", user, name, key=idempotency_key))

    def list_credentials(
        self,
        user: str,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
    ) -> Pages[t.Credentials, t.CredentialsPage]:
        """List a user's credentials. The values of the headers are masked."""
        return Pages(
            self._transport,
            build(
                "GET", "/v1/users/{user}/credentials", user, query={"limit": limit, "cursor": cursor, "order": order}
            ),
            "data",
        )

    def list_entries(
        self,
        session_id: Id,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
        agent: str | None = None,
        shared: bool | None = None,
        scope: Literal["session", "board", "user"] | None = None,
    ) -> Pages[t.Entry, t.EntryPage]:
        """List every agent's entries in the session's scopes: its own, its user's, and the board of its family."""
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/sessions/{session_id}/entries",
                session_id,
                query={
                    "limit": limit,
                    "cursor": cursor,
                    "order": order,
                    "agent": agent,
                    "shared": shared,
                    "scope": scope,
                },
            ),
            "data",
        )

    def put_entry(
        self,
        session_id: Id,
        /,
        *,
        if_match: str | None = None,
        if_none_match: str | None = None,
        idempotency_key: str | None = None,
        **body: Unpack[t.NewEntryBody],
    ) -> t.Entry:
        """Store an entry. It replaces any entry with the same path, scope and agent."""
        return cast(
            t.Entry,
            self._transport.json(
                build(
                    "POST",
                    "/v1/sessions/{session_id}/entries",
                    session_id,
                    headers={"If-Match": if_match, "If-None-Match": if_none_match},
                    body=body,
                    key=idempotency_key,
                )
            ),
        )

    def update_entry(
        self,
        session_id: Id,
        entry_id: Id,
        /,
        *,
        if_match: str | None = None,
        if_none_match: str | None = None,
        idempotency_key: str | None = None,
        **body: Unpack[t.EntryEditBody],
    ) -> t.Entry:
        """Change an entry that the session can see. A field that is left out keeps its value."""
        return cast(
            t.Entry,
            self._transport.json(
                build(
                    "PATCH",
                    "/v1/sessions/{session_id}/entries/{entry_id}",
                    session_id,
                    entry_id,
                    headers={"If-Match": if_match, "If-None-Match": if_none_match},
                    body=body,
                    key=idempotency_key,
                )
            ),
        )

    def delete_entry(
        self,
        session_id: Id,
        entry_id: Id,
        /,
        *,
        if_match: str | None = None,
        if_none_match: str | None = None,
        idempotency_key: str | None = None,
    ) -> None:
        """Delete an entry that the session can see."""
        self._transport.json(
            build(
                "DELETE",
                "/v1/sessions/{session_id}/entries/{entry_id}",
                session_id,
                entry_id,
                headers={"If-Match": if_match, "If-None-Match": if_none_match},
                key=idempotency_key,
            )
        )

    def list_user_entries(
        self,
        user: str,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
        agent: str | None = None,
        shared: bool | None = None,
    ) -> Pages[t.Entry, t.EntryPage]:
        """List a user's entries, which outlive their sessions. An end user gets only their `public` ones.

        An end user needs the scope `memories`.
        """
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/users/{user}/entries",
                user,
                query={"limit": limit, "cursor": cursor, "order": order, "agent": agent, "shared": shared},
            ),
            "data",
        )

    def update_user_entry(
        self,
        user: str,
        entry_id: Id,
        /,
        *,
        if_match: str | None = None,
        if_none_match: str | None = None,
        idempotency_key: str | None = None,
        **body: Unpack[t.EntryEditBody],
    ) -> t.Entry:
        """Change one of a user's entries. A field that is left out keeps its value. An end user may set only
        `body`.

        An end user needs the scope `memories`.
        """
        return cast(
            t.Entry,
            self._transport.json(
                build(
                    "PATCH",
                    "/v1/users/{user}/entries/{entry_id}",
                    user,
                    entry_id,
                    headers={"If-Match": if_match, "If-None-Match": if_none_match},
                    body=body,
                    key=idempotency_key,
                )
            ),
        )

    def delete_user_entry(
        self,
        user: str,
        entry_id: Id,
        /,
        *,
        if_match: str | None = None,
        if_none_match: str | None = None,
        idempotency_key: str | None = None,
    ) -> None:
        """Delete one of a user's entries.

        An end user needs the scope `memories`.
        """
        self._transport.json(
            build(
                "DELETE",
                "/v1/users/{user}/entries/{entry_id}",
                user,
                entry_id,
                headers={"If-Match": if_match, "If-None-Match": if_none_match},
                key=idempotency_key,
            )
        )

    def upload_file(
        self,
        session_id: Id,
        file: FileContent,
        /,
        *,
        filename: str | None = None,
        content_type: str | None = None,
        idempotency_key: str | None = None,
    ) -> t.File:
        """Upload a file, as a form with a `file` field or as the body itself.

        Attach it to a send as `{"type": "file", "file": {"file_id": …}}`.
        """
        return cast(
            t.File,
            self._transport.json(
                build(
                    "POST",
                    "/v1/sessions/{session_id}/files",
                    session_id,
                    query={"filename": filename or name_of(file)},
                    headers={"Content-Type": content_type},
                    content=invoke(read_file, file),
                    key=idempotency_key,
                )
            ),
        )

    def download_file(self, session_id: Id, file_id: Id, /) -> bytes:
        """Download a file that was uploaded to the session, or attached to one of its replies."""
        return self._transport.content(build("GET", "/v1/sessions/{session_id}/files/{file_id}", session_id, file_id))

    def get_file_link(self, session_id: Id, file_id: Id, /) -> t.FileLink:
        """Get a short-lived link that downloads the file with no key or token."""
        return cast(
            t.FileLink,
            self._transport.json(build("GET", "/v1/sessions/{session_id}/files/{file_id}/link", session_id, file_id)),
        )

    def fork_session(
        self,
        session_id: Id,
        /,
        *,
        workspace: bool | None = None,
        idempotency_key: str | None = None,
        **body: Unpack[t.Fork],
    ) -> t.SessionCopy:
        """Create a session with the history up to and including a send. It has no timers or pending calls."""
        return cast(
            t.SessionCopy,
            self._transport.json(
                build(
                    "POST",
                    "/v1/sessions/{session_id}/fork",
                    session_id,
                    query={"workspace": workspace},
                    body=body,
                    key=idempotency_key,
                )
            ),
        )

    def export_session(self, session_id: Id, /, *, workspace: bool | None = None) -> t.ArchiveOutput:
        """Get the whole session as one JSON document, which `POST /sessions/import` takes."""
        return cast(
            t.ArchiveOutput,
            self._transport.json(
                build("GET", "/v1/sessions/{session_id}/export", session_id, query={"workspace": workspace})
            ),
        )

    def import_session(
        self,
        body: t.ArchiveInput | t.ArchiveOutput,
        /,
        *,
        id: str | None = None,
        workspace: bool | None = None,
        project: str | None = None,
        idempotency_key: str | None = None,
    ) -> t.SessionCopy:
        """Create a session from an export. Its timers are paused, and no call runs until a person says so."""
        return cast(
            t.SessionCopy,
            self._transport.json(
                build(
                    "POST",
                    "/v1/sessions/import",
                    query={"id": id, "workspace": workspace, "project": project},
                    body=body,
                    key=idempotency_key,
                )
            ),
        )

    def list_hook_events(
        self,
        session_id: Id,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
        send_index: int | None = None,
        point: Literal[
            "send.start",
            "round.start",
            "model.before",
            "model.after",
            "tool.before",
            "tool.after",
            "tool.error",
            "message.append",
            "memory.recalled",
            "fold.before",
            "fold.after",
            "round.end",
            "send.finishing",
            "send.end",
            "timer.fire",
        ]
        | None = None,
        action: Literal["inject", "change", "skip", "respond", "stop", "error"] | None = None,
    ) -> Pages[t.HookEvent, t.HookEventPage]:
        """List what was injected into each round's prompt, and everything else that hooks did."""
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/sessions/{session_id}/hook-events",
                session_id,
                query={
                    "limit": limit,
                    "cursor": cursor,
                    "order": order,
                    "send_index": send_index,
                    "point": point,
                    "action": action,
                },
            ),
            "data",
        )

    def create_project(self, /, *, idempotency_key: str | None = None, **body: Unpack[t.NewProject]) -> t.Project:
        """Create a project, which is a workspace that several sessions can share."""
        return cast(t.Project, self._transport.json(build("POST", "/v1/projects", body=body, key=idempotency_key)))

    def list_projects(
        self, /, *, limit: int | None = None, cursor: str | None = None, order: Literal["asc", "desc"] | None = None
    ) -> Pages[t.Project, t.ProjectPage]:
        """List projects, sorted by name."""
        return Pages(
            self._transport,
            build("GET", "/v1/projects", query={"limit": limit, "cursor": cursor, "order": order}),
            "data",
        )

    def get_project(self, project: str, /) -> t.Project:
        """Get a project, with its hidden and read-only patterns."""
        return cast(t.Project, self._transport.json(build("GET", "/v1/projects/{project}", project)))

    def update_project(
        self, project: str, /, *, idempotency_key: str | None = None, **body: Unpack[t.ProjectRules]
    ) -> t.Project:
        """Change a project's patterns, from the next tool call on. A field that is left out keeps its value."""
        return cast(
            t.Project,
            self._transport.json(build("PATCH", "/v1/projects/{project}", project, body=body, key=idempotency_key)),
        )

    def delete_project(self, project: str, /, *, idempotency_key: str | None = None) -> None:
        """Delete a project and its files. Its sessions stay, and so does a host's folder that it works on in
        place.
        """
        self._transport.json(build("DELETE", "/v1/projects/{project}", project, key=idempotency_key))

    def list_prompt_sizes(
        self,
        session_id: Id,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
    ) -> Pages[t.PromptSize, t.PromptSizePage]:
        """List the prompt tokens of each round, beside what the full history would have taken."""
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/sessions/{session_id}/prompt-sizes",
                session_id,
                query={"limit": limit, "cursor": cursor, "order": order},
            ),
            "data",
        )

    def get_model_catalog(self, /) -> t.ModelCatalog:
        """List the known models that the tenant may use. A spec may also name a model that is not listed."""
        return cast(t.ModelCatalog, self._transport.json(build("GET", "/v1/catalog/models")))

    def get_tool_catalog(self, /) -> t.ToolCatalog:
        """List the built-in tool sets, Python tools and local MCP servers that the tenant may use."""
        return cast(t.ToolCatalog, self._transport.json(build("GET", "/v1/catalog/tools")))

    def get_agent_defaults(self, /) -> t.AgentSpecOutput:
        """Get the value that each field of an agent's spec has if it is left out."""
        return cast(t.AgentSpecOutput, self._transport.json(build("GET", "/v1/catalog/defaults")))

    def create_timer(
        self, session_id: Id, /, *, idempotency_key: str | None = None, **body: Unpack[t.NewTimer]
    ) -> t.Timer:
        """Create a timer, which sends its input to the session at a set time or on a schedule.

        An end user needs the scope `timers`.
        """
        return cast(
            t.Timer,
            self._transport.json(
                build("POST", "/v1/sessions/{session_id}/timers", session_id, body=body, key=idempotency_key)
            ),
        )

    def list_timers(
        self,
        session_id: Id,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
    ) -> Pages[t.Timer, t.TimerPage]:
        """List the timers that will fire again.

        An end user needs the scope `timers`.
        """
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/sessions/{session_id}/timers",
                session_id,
                query={"limit": limit, "cursor": cursor, "order": order},
            ),
            "data",
        )

    def put_timer(
        self, session_id: Id, timer_id: Id, body: t.NewTimer, /, *, idempotency_key: str | None = None
    ) -> t.Timer:
        """Create or change a named timer. Its next time moves only if its schedule changes, so a repeat does
        nothing.

        An end user needs the scope `timers`.
        """
        return cast(
            t.Timer,
            self._transport.json(
                build(
                    "PUT",
                    "/v1/sessions/{session_id}/timers/{timer_id}",
                    session_id,
                    timer_id,
                    body=body,
                    key=idempotency_key,
                )
            ),
        )

    def get_timer(self, session_id: Id, timer_id: Id, /) -> t.Timer:
        """Get a timer that will fire again.

        An end user needs the scope `timers`.
        """
        return cast(
            t.Timer,
            self._transport.json(build("GET", "/v1/sessions/{session_id}/timers/{timer_id}", session_id, timer_id)),
        )

    def delete_timer(self, session_id: Id, timer_id: Id, /, *, idempotency_key: str | None = None) -> None:
        """Delete a timer, so that it does not fire again.

        An end user needs the scope `timers`.
        """
        self._transport.json(
            build("DELETE", "/v1/sessions/{session_id}/timers/{timer_id}", session_id, timer_id, key=idempotency_key)
        )

    def list_all_timers(
        self,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
        session_id: str | None = None,
        agent: str | None = None,
        name: str | None = None,
        paused: bool | None = None,
        paused_by: Literal["api", "user", "import", "restore"] | None = None,
        created_by: Literal["api", "model", "user"] | None = None,
        due_after: str | datetime | None = None,
        due_before: str | datetime | None = None,
        user: str | None = None,
    ) -> Pages[t.TimerInSession, t.TimerInSessionPage]:
        """List the timers of all the tenant's sessions, oldest first."""
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/timers",
                query={
                    "limit": limit,
                    "cursor": cursor,
                    "order": order,
                    "session_id": session_id,
                    "agent": agent,
                    "name": name,
                    "paused": paused,
                    "paused_by": paused_by,
                    "created_by": created_by,
                    "due_after": due_after,
                    "due_before": due_before,
                    "user": user,
                },
            ),
            "data",
        )

    def list_user_timers(
        self,
        user: str,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
        session_id: str | None = None,
        agent: str | None = None,
        name: str | None = None,
        paused: bool | None = None,
        paused_by: Literal["api", "user", "import", "restore"] | None = None,
        created_by: Literal["api", "model", "user"] | None = None,
        due_after: str | datetime | None = None,
        due_before: str | datetime | None = None,
    ) -> Pages[t.TimerInSession, t.TimerInSessionPage]:
        """List the timers of all of a user's sessions, oldest first.

        An end user needs the scope `timers`.
        """
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/users/{user}/timers",
                user,
                query={
                    "limit": limit,
                    "cursor": cursor,
                    "order": order,
                    "session_id": session_id,
                    "agent": agent,
                    "name": name,
                    "paused": paused,
                    "paused_by": paused_by,
                    "created_by": created_by,
                    "due_after": due_after,
                    "due_before": due_before,
                },
            ),
            "data",
        )

    def delete_user_timer(self, user: str, timer_id: Id, /, *, idempotency_key: str | None = None) -> None:
        """Delete a timer from whichever of a user's sessions has it.

        An end user needs the scope `timers`.
        """
        self._transport.json(build("DELETE", "/v1/users/{user}/timers/{timer_id}", user, timer_id, key=idempotency_key))

    def pause_timer(self, session_id: Id, timer_id: Id, /, *, idempotency_key: str | None = None) -> t.Timer:
        """Keep a timer from firing by itself until it is unpaused.

        An end user needs the scope `timers`.
        """
        return cast(
            t.Timer,
            self._transport.json(
                build(
                    "POST",
                    "/v1/sessions/{session_id}/timers/{timer_id}/pause",
                    session_id,
                    timer_id,
                    key=idempotency_key,
                )
            ),
        )

    def unpause_timer(self, session_id: Id, timer_id: Id, /, *, idempotency_key: str | None = None) -> t.Timer:
        """Let a timer fire again. A repeating one skips the times that it missed, and an overdue one-shot fires
        now.

        An end user needs the scope `timers`.
        """
        return cast(
            t.Timer,
            self._transport.json(
                build(
                    "POST",
                    "/v1/sessions/{session_id}/timers/{timer_id}/unpause",
                    session_id,
                    timer_id,
                    key=idempotency_key,
                )
            ),
        )

    def fire_timer(self, session_id: Id, timer_id: Id, /, *, idempotency_key: str | None = None) -> t.Send:
        """Fire a timer now. A one-shot timer is then removed, and a repeating one keeps its schedule."""
        return cast(
            t.Send,
            self._transport.json(
                build(
                    "POST",
                    "/v1/sessions/{session_id}/timers/{timer_id}/fire",
                    session_id,
                    timer_id,
                    key=idempotency_key,
                )
            ),
        )

    def put_trigger(self, name: str, body: t.NewTrigger, /, *, idempotency_key: str | None = None) -> t.Trigger:
        """Create or replace a trigger: a public URL at which each signed delivery becomes an event in a session."""
        return cast(
            t.Trigger, self._transport.json(build("PUT", "/v1/triggers/{name}", name, body=body, key=idempotency_key))
        )

    def get_trigger(self, name: str, /) -> t.Trigger:
        """Get a trigger, with a mask for its secret."""
        return cast(t.Trigger, self._transport.json(build("GET", "/v1/triggers/{name}", name)))

    def delete_trigger(self, name: str, /, *, idempotency_key: str | None = None) -> None:
        """Delete a trigger, and with it its URL. The sessions and events that it made stay."""
        self._transport.json(build("DELETE", "/v1/triggers/{name}", name, key=idempotency_key))

    def list_triggers(
        self, /, *, limit: int | None = None, cursor: str | None = None, order: Literal["asc", "desc"] | None = None
    ) -> Pages[t.Trigger, t.TriggerPage]:
        """List the tenant's triggers."""
        return Pages(
            self._transport,
            build("GET", "/v1/triggers", query={"limit": limit, "cursor": cursor, "order": order}),
            "data",
        )

    def list_trigger_deliveries(
        self,
        name: str,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
        status: Literal["accepted", "duplicate", "ignored", "refused"] | None = None,
    ) -> Pages[t.InboundDelivery, t.InboundDeliveryPage]:
        """List what became of the last week's deliveries to a trigger, the newest first."""
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/triggers/{name}/deliveries",
                name,
                query={"limit": limit, "cursor": cursor, "order": order, "status": status},
            ),
            "data",
        )

    def restore_workspace(
        self, session_id: Id, /, *, idempotency_key: str | None = None, **body: Unpack[t.ArchivedWorkspaceRestore]
    ) -> t.WorkspaceRestore:
        """Put the files back as they were when a send ended, whole or not at all. The conversation does not
        change.
        """
        return cast(
            t.WorkspaceRestore,
            self._transport.json(
                build("POST", "/v1/sessions/{session_id}/workspace/restore", session_id, body=body, key=idempotency_key)
            ),
        )

    def list_checkpoints(
        self,
        session_id: Id,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
    ) -> Pages[t.Checkpoint, t.CheckpointPage]:
        """List the checkpoints to which the session's workspace can be restored."""
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/sessions/{session_id}/checkpoints",
                session_id,
                query={"limit": limit, "cursor": cursor, "order": order},
            ),
            "data",
        )

    def get_workspace_diff(
        self,
        session_id: Id,
        /,
        *,
        from_send: int | None = None,
        before_send: int | None = None,
        from_checkpoint: int | None = None,
        to_send: int | None = None,
        to_checkpoint: int | None = None,
    ) -> bytes:
        """Get the changes to the workspace's files between two checkpoints, or from one until now, as a git patch."""
        return self._transport.content(
            build(
                "GET",
                "/v1/sessions/{session_id}/diff",
                session_id,
                query={
                    "from_send": from_send,
                    "before_send": before_send,
                    "from_checkpoint": from_checkpoint,
                    "to_send": to_send,
                    "to_checkpoint": to_checkpoint,
                },
            )
        )

    def list_rounds(
        self,
        session_id: Id,
        index: int,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
        include_unanswered: bool | None = None,
    ) -> Pages[t.Round, t.RoundPage]:
        """List a send's model calls, with the usage of each."""
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/sessions/{session_id}/sends/{index}/rounds",
                session_id,
                index,
                query={"limit": limit, "cursor": cursor, "order": order, "include_unanswered": include_unanswered},
            ),
            "data",
        )

    def list_usage(
        self,
        /,
        *,
        since: str | datetime | None = None,
        until: str | datetime | None = None,
        user: str | None = None,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
        group_by: Literal["day", "agent", "model", "user", "session", "source", "tenant"] | None = None,
    ) -> Pages[t.UsageGroup, t.UsageGroupPage]:
        """List usage by group, sorted by cost, highest first. With no `group_by` there is one total."""
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/usage",
                query={
                    "since": since,
                    "until": until,
                    "user": user,
                    "limit": limit,
                    "cursor": cursor,
                    "order": order,
                    "group_by": group_by,
                },
            ),
            "data",
        )

    def list_charges(
        self,
        /,
        *,
        since: str | datetime | None = None,
        until: str | datetime | None = None,
        user: str | None = None,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
    ) -> Pages[t.Charge, t.ChargePage]:
        """List the ledger's rows, one for each model call, oldest first. A new row always comes after those
        listed.
        """
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/usage/charges",
                query={"since": since, "until": until, "user": user, "limit": limit, "cursor": cursor, "order": order},
            ),
            "data",
        )

    def create_webhook(
        self, /, *, idempotency_key: str | None = None, **body: Unpack[t.NewWebhook]
    ) -> t.CreatedWebhook:
        """Register a URL. From now on it gets a request for each of these events, in all the tenant's sessions."""
        return cast(
            t.CreatedWebhook, self._transport.json(build("POST", "/v1/webhooks", body=body, key=idempotency_key))
        )

    def list_webhooks(
        self, /, *, limit: int | None = None, cursor: str | None = None, order: Literal["asc", "desc"] | None = None
    ) -> Pages[t.Webhook, t.WebhookPage]:
        """List the tenant's webhooks, without their secrets."""
        return Pages(
            self._transport,
            build("GET", "/v1/webhooks", query={"limit": limit, "cursor": cursor, "order": order}),
            "data",
        )

    def get_webhook(self, webhook_id: Id, /) -> t.Webhook:
        """Get a webhook, without its secret."""
        return cast(t.Webhook, self._transport.json(build("GET", "/v1/webhooks/{webhook_id}", webhook_id)))

    def delete_webhook(self, webhook_id: Id, /, *, idempotency_key: str | None = None) -> None:
        """Delete a webhook, with its past and pending deliveries."""
        self._transport.json(build("DELETE", "/v1/webhooks/{webhook_id}", webhook_id, key=idempotency_key))

    def enable_webhook(self, webhook_id: Id, /, *, idempotency_key: str | None = None) -> t.Webhook:
        """Deliver to a webhook again that was disabled, or that asked for a pause."""
        return cast(
            t.Webhook,
            self._transport.json(build("POST", "/v1/webhooks/{webhook_id}/enable", webhook_id, key=idempotency_key)),
        )

    def list_deliveries(
        self,
        webhook_id: Id,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
        status: Literal["pending", "delivered", "failed", "held"] | None = None,
    ) -> Pages[t.Delivery, t.DeliveryPage]:
        """List a webhook's deliveries, the newest first."""
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/webhooks/{webhook_id}/deliveries",
                webhook_id,
                query={"limit": limit, "cursor": cursor, "order": order, "status": status},
            ),
            "data",
        )

    def redeliver(self, webhook_id: Id, delivery_id: Id, /, *, idempotency_key: str | None = None) -> t.Delivery:
        """Send a delivery again now, under the same id and with a fresh set of retries."""
        return cast(
            t.Delivery,
            self._transport.json(
                build(
                    "POST",
                    "/v1/webhooks/{webhook_id}/deliveries/{delivery_id}/redeliver",
                    webhook_id,
                    delivery_id,
                    key=idempotency_key,
                )
            ),
        )

    def get_workflow_schema(self, /) -> dict[str, Any]:
        """Get the JSON Schema of a workflow spec, for editors and validators."""
        return cast(dict[str, Any], self._transport.json(build("GET", "/v1/workflows/schema")))

    def create_run(self, /, *, idempotency_key: str | None = None, **body: Unpack[t.NewRun]) -> t.Run:
        """Start a run of a spec or of a stored workflow. One that cannot run is a 422, with every problem in
        `errors`.
        """
        return cast(t.Run, self._transport.json(build("POST", "/v1/workflows/runs", body=body, key=idempotency_key)))

    def list_runs(
        self, /, *, limit: int | None = None, cursor: str | None = None, order: Literal["asc", "desc"] | None = None
    ) -> Pages[t.RunSummary, t.RunSummaryPage]:
        """List runs, the newest first, including those that models started."""
        return Pages(
            self._transport,
            build("GET", "/v1/workflows/runs", query={"limit": limit, "cursor": cursor, "order": order}),
            "data",
        )

    def get_run(self, run_id: Id, /) -> t.Run:
        """Get a workflow run, with its output and the state of its nodes."""
        return cast(t.Run, self._transport.json(build("GET", "/v1/workflows/runs/{run_id}", run_id)))

    def delete_run(self, run_id: Id, /, *, idempotency_key: str | None = None) -> None:
        """Delete a run and its leaves."""
        self._transport.json(build("DELETE", "/v1/workflows/runs/{run_id}", run_id, key=idempotency_key))

    def get_run_definition(self, run_id: Id, /) -> t.RunDefinition:
        """Get the spec, the input and the budget of a run."""
        return cast(
            t.RunDefinition, self._transport.json(build("GET", "/v1/workflows/runs/{run_id}/definition", run_id))
        )

    def list_run_nodes(
        self,
        run_id: Id,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
    ) -> Pages[t.NodeRun, t.NodeRunPage]:
        """List the nodes of a run, each with its status and output."""
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/workflows/runs/{run_id}/nodes",
                run_id,
                query={"limit": limit, "cursor": cursor, "order": order},
            ),
            "data",
        )

    def stream_run(self, run_id: Id, /, *, after: str | None = None, follow: bool | None = None) -> EventStream:
        """Stream a `child.started` and a `child.ended` for each leaf. The stream closes when the run waits or
        ends.
        """
        return EventStream(
            self._transport,
            build("GET", "/v1/workflows/runs/{run_id}/events", run_id, query={"follow": follow}),
            run_id,
            after,
            settles=True,
        )

    def resume_run(self, run_id: Id, /, *, idempotency_key: str | None = None, **body: Unpack[t.ResumeRun]) -> t.Run:
        """Answer the leaves' pending calls.

        With no answers, continue a failed or aborted run, keeping what has finished.
        """
        return cast(
            t.Run,
            self._transport.json(
                build("POST", "/v1/workflows/runs/{run_id}/resume", run_id, body=body, key=idempotency_key)
            ),
        )

    def abort_run(self, run_id: Id, /, *, idempotency_key: str | None = None, **body: Unpack[t.AbortRun]) -> t.Run:
        """Abort a run, and respond once its leaves have stopped."""
        return cast(
            t.Run,
            self._transport.json(
                build("POST", "/v1/workflows/runs/{run_id}/abort", run_id, body=body, key=idempotency_key)
            ),
        )

    def put_workflow(self, name: str, body: t.Workflow, /, *, idempotency_key: str | None = None) -> t.StoredWorkflow:
        """Store a workflow's spec. A spec that has changed becomes a new version."""
        return cast(
            t.StoredWorkflow,
            self._transport.json(build("PUT", "/v1/workflows/{name}", name, body=body, key=idempotency_key)),
        )

    def get_workflow(self, name: str, /) -> t.StoredWorkflow:
        """Get a workflow's latest version, with its secrets masked."""
        return cast(t.StoredWorkflow, self._transport.json(build("GET", "/v1/workflows/{name}", name)))

    def delete_workflow(self, name: str, /, *, idempotency_key: str | None = None) -> None:
        """Delete a workflow, with its versions and secrets. Its runs go on, but make no call that needs a secret."""
        self._transport.json(build("DELETE", "/v1/workflows/{name}", name, key=idempotency_key))

    def list_workflows(
        self, /, *, limit: int | None = None, cursor: str | None = None, order: Literal["asc", "desc"] | None = None
    ) -> Pages[t.StoredWorkflow, t.StoredWorkflowPage]:
        """List the tenant's stored workflows, each at its latest version."""
        return Pages(
            self._transport,
            build("GET", "/v1/workflows", query={"limit": limit, "cursor": cursor, "order": order}),
            "data",
        )

    def list_workflow_versions(
        self,
        name: str,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
    ) -> Pages[t.StoredWorkflow, t.StoredWorkflowPage]:
        """List every stored version of a workflow."""
        return Pages(
            self._transport,
            build(
                "GET", "/v1/workflows/{name}/versions", name, query={"limit": limit, "cursor": cursor, "order": order}
            ),
            "data",
        )

    def list_workspace_files(
        self,
        session_id: Id,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
        path: str | None = None,
    ) -> Pages[t.WorkspaceFile, t.WorkspaceFilePage]:
        """List every file at any depth, sorted by path. Links are listed and not followed."""
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/sessions/{session_id}/workspace",
                session_id,
                query={"limit": limit, "cursor": cursor, "order": order, "path": path},
            ),
            "data",
        )

    def put_workspace_file(
        self,
        session_id: Id,
        path: str,
        file: FileContent,
        /,
        *,
        executable: bool | None = None,
        idempotency_key: str | None = None,
    ) -> t.WorkspaceFile:
        """Write a file, from the body itself or from a form with a `file` field. Folders are made as needed."""
        return cast(
            t.WorkspaceFile,
            self._transport.json(
                build(
                    "PUT",
                    "/v1/sessions/{session_id}/workspace/{path}",
                    session_id,
                    path,
                    query={"executable": executable},
                    content=invoke(read_file, file),
                    key=idempotency_key,
                )
            ),
        )

    def download_workspace_file(self, session_id: Id, path: str, /) -> bytes:
        """Download a file from the workspace."""
        return self._transport.content(build("GET", "/v1/sessions/{session_id}/workspace/{path}", session_id, path))

    def delete_workspace_file(self, session_id: Id, path: str, /, *, idempotency_key: str | None = None) -> None:
        """Delete a file, a link, or a folder with all that it holds."""
        self._transport.json(
            build("DELETE", "/v1/sessions/{session_id}/workspace/{path}", session_id, path, key=idempotency_key)
        )

    def download_workspace_archive(self, session_id: Id, /, *, path: str | None = None) -> bytes:
        """Download the files as a tar.gz file, including those that a project hides from models."""
        return self._transport.content(
            build("GET", "/v1/sessions/{session_id}/workspace-archive", session_id, query={"path": path})
        )

    def upload_workspace_archive(
        self,
        session_id: Id,
        file: FileContent,
        /,
        *,
        path: str | None = None,
        strip_components: int | None = None,
        outside_links: Literal["refuse", "skip"] | None = None,
        idempotency_key: str | None = None,
    ) -> t.Unpacked:
        """Unpack a tar, tar.gz or zip file, whole or not at all. Files that it does not name stay as they are."""
        return cast(
            t.Unpacked,
            self._transport.json(
                build(
                    "POST",
                    "/v1/sessions/{session_id}/workspace-archive",
                    session_id,
                    query={"path": path, "strip_components": strip_components, "outside_links": outside_links},
                    content=invoke(read_file, file),
                    key=idempotency_key,
                )
            ),
        )

    def list_project_files(
        self,
        project: str,
        /,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        order: Literal["asc", "desc"] | None = None,
        path: str | None = None,
    ) -> Pages[t.WorkspaceFile, t.WorkspaceFilePage]:
        """List every file at any depth, sorted by path. Links are listed and not followed."""
        return Pages(
            self._transport,
            build(
                "GET",
                "/v1/projects/{project}/workspace",
                project,
                query={"limit": limit, "cursor": cursor, "order": order, "path": path},
            ),
            "data",
        )

    def put_project_file(
        self,
        project: str,
        path: str,
        file: FileContent,
        /,
        *,
        executable: bool | None = None,
        idempotency_key: str | None = None,
    ) -> t.WorkspaceFile:
        """Write a file, from the body itself or from a form with a `file` field. Folders are made as needed."""
        return cast(
            t.WorkspaceFile,
            self._transport.json(
                build(
                    "PUT",
                    "/v1/projects/{project}/workspace/{path}",
                    project,
                    path,
                    query={"executable": executable},
                    content=invoke(read_file, file),
                    key=idempotency_key,
                )
            ),
        )

    def download_project_file(self, project: str, path: str, /) -> bytes:
        """Download a file from the workspace."""
        return self._transport.content(build("GET", "/v1/projects/{project}/workspace/{path}", project, path))

    def delete_project_file(self, project: str, path: str, /, *, idempotency_key: str | None = None) -> None:
        """Delete a file, a link, or a folder with all that it holds."""
        self._transport.json(
            build("DELETE", "/v1/projects/{project}/workspace/{path}", project, path, key=idempotency_key)
        )

    def download_project_archive(self, project: str, /, *, path: str | None = None) -> bytes:
        """Download the files as a tar.gz file, including those that a project hides from models."""
        return self._transport.content(
            build("GET", "/v1/projects/{project}/workspace-archive", project, query={"path": path})
        )

    def upload_project_archive(
        self,
        project: str,
        file: FileContent,
        /,
        *,
        path: str | None = None,
        strip_components: int | None = None,
        outside_links: Literal["refuse", "skip"] | None = None,
        idempotency_key: str | None = None,
    ) -> t.Unpacked:
        """Unpack a tar, tar.gz or zip file, whole or not at all. Files that it does not name stay as they are."""
        return cast(
            t.Unpacked,
            self._transport.json(
                build(
                    "POST",
                    "/v1/projects/{project}/workspace-archive",
                    project,
                    query={"path": path, "strip_components": strip_components, "outside_links": outside_links},
                    content=invoke(read_file, file),
                    key=idempotency_key,
                )
            ),
        )

    def get_budget(self, user: str, /) -> t.Budget:
        """Get a user's budget, what is spent of it and when it resets. An end user may get only their own."""
        return cast(t.Budget, self._transport.json(build("GET", "/v1/users/{user}/budget", user)))

    def put_budget(self, user: str, body: t.UserBudget, /, *, idempotency_key: str | None = None) -> t.Budget:
        """Give a user a budget in place of the tenant's default. What they have spent in this period counts."""
        return cast(
            t.Budget,
            self._transport.json(build("PUT", "/v1/users/{user}/budget", user, body=body, key=idempotency_key)),
        )

    def delete_budget(self, user: str, /, *, idempotency_key: str | None = None) -> None:
        """Remove a user's own budget, so that the tenant's default holds for them."""
        self._transport.json(build("DELETE", "/v1/users/{user}/budget", user, key=idempotency_key))

    def delete_user(self, user: str, /, *, idempotency_key: str | None = None) -> None:
        """Delete a user's sessions, workflow runs, workspaces, entries, credentials, budget and tokens."""
        self._transport.json(build("DELETE", "/v1/users/{user}", user, key=idempotency_key))
