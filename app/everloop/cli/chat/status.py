"""The commands `/model`, `/context` and `/cost`."""

from collections import Counter
from difflib import get_close_matches

from everloop.cli.chat.slash import Command
from everloop.cli.errors import CommandError
from everloop.cli.screen import Screen
from everloop_client import Everloop
from everloop_client.types import Explained, SendFields, Usage

_MODELS_SHOWN = 30


class Status:
    """Reports on a session. `/model NAME` changes `send_fields`, which go with each later send."""

    def __init__(self, client: Everloop, session_id: str, out: Screen, send_fields: SendFields) -> None:
        self._client = client
        self._id = session_id
        self._out = out
        self._send_fields = send_fields

    def commands(self) -> list[Command]:
        return [
            Command("/model", "Show the models, or use another from the next message on", self._model, "[NAME]"),
            Command("/context", "Show what fills the model's context", self._context),
            Command("/cost", "Show the tokens that this conversation has used, and their cost", self._cost),
        ]

    def _model(self, name: str | None = None) -> None:
        catalog = self._client.get_model_catalog()
        known = catalog["models"]
        if name is None:
            self._out.line(f"Model: {self._send_fields.get('model') or self._agents_model() or catalog['default']}")
            more = f", and {len(known) - _MODELS_SHOWN:,} more" if len(known) > _MODELS_SHOWN else ""
            self._out.line(f"On offer: {', '.join(known[:_MODELS_SHOWN])}{more}", "dim")
            return
        if len(name.split()) > 1:
            raise CommandError("A model's name is one word. /model lists them.")
        self._send_fields["model"] = name
        self._out.line(f"Model: {name}")
        if not any(name in (each, each.partition("/")[2]) for each in known):
            nearest = "".join(f" The nearest is {each}." for each in get_close_matches(name, known, n=1))
            self._out.line(f"No provider lists {name}, so it may not work.{nearest}", "yellow")

    def _agents_model(self) -> str | None:
        session = self._client.get_session(self._id)
        if session["agent"] and not session["agent_version"]:
            return self._client.get_agent(session["agent"])["spec"].get("model")
        prompt = self._last_prompt()
        return prompt["model"] if prompt else None

    def _last_prompt(self) -> Explained | None:
        for last in self._client.list_prompt_sizes(self._id, order="desc", limit=1).page()["data"]:
            return self._client.explain_prompt(self._id, last["send_index"], last["round"])
        return None

    def _context(self) -> None:
        if not (prompt := self._last_prompt()):
            self._out.line("Nothing has been sent to the model yet.")
            return
        parts = Counter[str]()
        for block in prompt["blocks"]:
            parts[block["source"]] += block["tokens"]
        used, window = prompt["usage"]["input_tokens"] or parts.total(), prompt["limits"]["window"]
        share = f", {used / window:.0%} of the model's window of {window:,}" if window else ""
        self._out.line(f"Context: the last request had {used:,} tokens{share}.")
        names = {"current": "the last message", "verbatim": "earlier messages", "projections": "shortened messages"}
        for source, tokens in parts.items():
            self._out.line(f"  {names.get(source, source.replace('_', ' ')):<20} about {tokens:,}", "dim")
        self._out.line(f"Earlier messages are shortened to fit {prompt['limits']['budget_tokens']:,} tokens.", "dim")

    def _cost(self) -> None:
        session = self._client.get_session(self._id)
        self._out.line(f"Cost: {_usage_text(session['usage'])}")
        if last := session["last_send"]:
            self._out.line(f"The last message: {_usage_text(last['usage'])}", "dim")


def _usage_text(usage: Usage) -> str:
    if not (usage["input_tokens"] or usage["output_tokens"]):
        return "nothing yet."
    cost = "no known price" if usage["cost"] is None else f"${usage['cost']:,.4f}"
    tokens = f"{usage['input_tokens']:,} tokens in ({usage['cached_tokens']:,} cached), {usage['output_tokens']:,} out"
    return f"{cost} for {'about ' * usage['estimated']}{tokens}."
