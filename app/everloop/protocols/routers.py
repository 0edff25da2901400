"""The routers of the chat protocols."""

from everloop.protocols.ag_ui import routes as ag_ui
from everloop.protocols.ai_sdk import routes as ai_sdk
from everloop.protocols.openai import containers, conversations
from everloop.protocols.openai import routes as openai

PROTOCOL_ROUTERS = (ai_sdk.router, ag_ui.router, openai.router, conversations.router, containers.router)
