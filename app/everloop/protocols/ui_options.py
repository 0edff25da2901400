"""The options with which assistant-ui, CopilotKit and other front ends choose a model."""

from dataclasses import replace
from typing import ClassVar

from pydantic import Field

from everloop.features.chats.request import ChatRequest
from everloop.protocols.options import ChatOptions


class UiOptions(ChatOptions):
    """The base of the requests of `useChat` and AG-UI, whose agent is named in the path."""

    refused: ClassVar = ChatOptions.refused | {
        "provider_options": "put them in the agent's model_settings",
        "response_format": "give the agent an output_schema",
        "api_key": "give the service its providers' keys",
        "base_url": "give the service its providers' addresses",
    }

    model: str | None = Field(None, min_length=1, max_length=200, description="A model to use in place of the agent's.")

    @classmethod
    def option_names(cls) -> list[str]:
        return list(UiOptions.model_fields)

    def applied_to(self, chat: ChatRequest) -> ChatRequest:
        return replace(super().applied_to(chat), model=self.model)
