"""The tool with which the agent answers in a Slack thread."""

import html
import os

from slack_sdk import WebClient

from everloop import ToolContext, tool

# The client's own retry after a lost connection could post a reply twice.
slack = WebClient(os.environ["SLACK_BOT_TOKEN"], os.environ.get("SLACK_API_URL", WebClient.BASE_URL), retry_handlers=[])


@tool
def reply_in_thread(text: str, context: ToolContext) -> str:
    """Post a message in the Slack thread that this conversation is about."""
    # The thread comes from the session and not from the model, so no message can send a reply elsewhere.
    channel, thread = context.metadata["channel"], context.metadata["thread_ts"]
    # Slack would read <!channel> as a call to everyone.
    slack.chat_postMessage(channel=channel, thread_ts=thread, text=html.escape(text, quote=False))
    return "Posted."
