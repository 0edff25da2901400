"""The headers with which Open WebUI names a chat and its user, if its `ENABLE_FORWARD_USER_INFO_HEADERS` is on."""

import re
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header

from everloop.domain.caller import Caller
from everloop.domain.jsontext import Json
from everloop.features.chats.request import fingerprint
from everloop.features.chats.service import ChatService

# A temporary chat's id is `local` for everyone in older releases. Later ones add the id of the browser's socket, which
# all the temporary chats of a tab share. A channel has many users. See `utils/chat_id.py` in Open WebUI.
_NOT_ONE_CHAT = ("local", "temporary", "channel")

# How the default prompts of its side tasks begin, and what else they hold. See `config.py` in Open WebUI.
_TASK_PROMPTS = {
    "### Task:": "</chat_history>",
    "Available Tools:": '"tool_calls"',
    "Your task is to reflect the speaker's": "Message: ```",
    "You have been provided with a set of responses": "Responses from models:",
}
# This one wraps the user's own message, with the documents that were found for it.
_RAG_PROMPT = "### Task:\nRespond to the user query"


@dataclass(frozen=True, slots=True)
class OpenWebUiChat:
    chat_id: str | None
    user_id: str | None
    task: str | None

    def is_side_task(self, messages: list[Json]) -> bool:
        """Return True if Open WebUI asks for a title, tags or the like. It sends such requests under the chat's id."""
        if self.task or not self.chat_id or any(message.get("role") == "assistant" for message in messages):
            return bool(self.task)
        return any(
            text.startswith(opening) and mark in text and not text.startswith(_RAG_PROMPT)
            for message in messages
            if isinstance(text := message.get("content"), str)
            for opening, mark in _TASK_PROMPTS.items()
        )

    def user_for(self, caller: Caller) -> str | None:
        """Return the user that the request speaks for. An end user's token says that itself."""
        return None if caller.user else self.user_id or None

    async def session_id(self, caller: Caller, chats: ChatService, user: str | None) -> str | None:
        """Return the id of the chat's session, or None if the chat's id does not stand for one conversation."""
        if not self.chat_id or self.chat_id.partition(":")[0] in _NOT_ONE_CHAT:
            return None
        # A person cannot change the id of their chat, so one that is invalid or taken is replaced and not refused.
        is_valid = re.fullmatch(r"[A-Za-z0-9_-]{1,128}", self.chat_id)
        session_id = self.chat_id if is_valid else f"ses_{fingerprint(self.chat_id)}"
        return await chats.id_for_user(caller, session_id, user) if user and not caller.user else session_id


async def _read_headers(
    x_openwebui_chat_id: Annotated[str | None, Header(description="Names the session, as Open WebUI does.")] = None,
    x_openwebui_user_id: Annotated[
        str | None, Header(max_length=256, description="Names the user, if the body has no `user`.")
    ] = None,
    x_openwebui_task: Annotated[
        str | None, Header(description="If not empty, the request is a side task, which is no part of the chat.")
    ] = None,
) -> OpenWebUiChat:
    return OpenWebUiChat(x_openwebui_chat_id, x_openwebui_user_id, x_openwebui_task)


OpenWebUiChatDep = Annotated[OpenWebUiChat, Depends(_read_headers)]
