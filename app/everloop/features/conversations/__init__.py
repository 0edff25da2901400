"""The conversations of OpenAI's API. Their routes are in `everloop.protocols.openai`."""

from typing import ClassVar

from everloop.features.base import Core, Feature
from everloop.features.conversations.service import ConversationService


class ConversationsFeature(Feature):
    error_codes: ClassVar = {
        404: ("conversation_not_found", "item_not_found"),
        409: ("conversation_started", "item_exists"),
    }

    def __init__(self, core: Core) -> None:
        self.services = [ConversationService(core.db, core.sessions)]
