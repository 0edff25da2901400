"""The frames of a Chat Completions stream."""

import json
import math

from app.domain.errors import SendFailed
from app.domain.jsontext import Json
from app.domain.prompt import Finish
from app.domain.usage import Usage
from app.providers.errors import classify
from app.providers.provider import OnDelta
from app.providers.stream import OpenCall, ReplyStream, as_count, as_text

_FINISHES: dict[str, Finish] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "content_filter": "content_filter",
    "safety": "content_filter",
}
_FAILED_FINISHES = ("error", "insufficient_system_resource")


class ChatStream(ReplyStream):
    def __init__(self, provider: str, on_delta: OnDelta) -> None:
        super().__init__(provider, on_delta)
        self._opaque: Json = {}

    def opaque(self) -> Json:
        return self._opaque

    def take(self, frame: Json) -> None:
        if isinstance(frame, list) or frame.get("error") or frame.get("object") == "error":
            raise classify(None, frame)
        if (usage := frame.get("usage") or (frame.get("x_groq") or {}).get("usage")) and usage.get("prompt_tokens"):
            self.reply.usage = _usage(usage)
        if not (choices := frame.get("choices")):
            return
        if choices[0].get("error"):
            raise classify(None, choices[0]["error"])
        self._take_delta(choices[0].get("delta") or choices[0].get("message") or {})
        if finish := choices[0].get("finish_reason"):
            if as_text(finish) in _FAILED_FINISHES:
                raise SendFailed("server", f"The provider ended the reply with {finish}.")
            self.finish_as = _FINISHES.get(finish.lower(), "end_turn")

    def _take_delta(self, delta: Json) -> None:
        self.add("reasoning", delta.get("reasoning_content") or delta.get("reasoning"))
        content = delta.get("content") or delta.get("refusal")
        if isinstance(content, list):
            for part in content:
                thinking = part.get("thinking") or ""
                self.add(
                    "reasoning", thinking if isinstance(thinking, str) else "".join(p.get("text", "") for p in thinking)
                )
                self.add("text", part.get("text"))
        else:
            self.add("text", content)
        for piece in delta.get("tool_calls") or ():
            self._take_call(piece)
        for detail in delta.get("reasoning_details") or ():
            self._take_detail(detail)
        if extra := delta.get("extra_content"):
            self._opaque["extra_content"] = extra

    def _take_call(self, piece: Json) -> None:
        function = piece.get("function") or {}
        index, id_, name = piece.get("index"), as_text(piece.get("id") or ""), as_text(function.get("name") or "")
        arguments = function.get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        # Any of index, id and name may be missing, blank or repeated.
        same_place = [call for call in self.calls if index in (None, call.index) or call.index is None]
        call = next((call for call in reversed(same_place) if not id_ or call.id in (id_, None)), None)
        if call is None or (
            name and call.name and (name != call.name or (arguments.startswith("{") and _is_whole(call)))
        ):
            self.calls.append(call := OpenCall(index, id_ or None))
        call.name, call.id = call.name or name, call.id or id_ or None
        call.arguments.append(arguments)
        if extra := piece.get("extra_content"):
            call.opaque = {"extra_content": extra}
        self.progress += bool(name or arguments)

    def _take_detail(self, detail: Json) -> None:
        """OpenRouter streams each in pieces, and wants it back whole."""
        details = self._opaque.setdefault("reasoning_details", [])
        last = details[-1] if details else {}
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if key and (last.get("type"), last.get("index")) == (detail["type"], detail.get("index")):
            joined = (last.get(key) or "") + (detail.get(key) or "")
            last |= {name: value for name, value in detail.items() if value} | {key: joined}
        else:
            details.append(dict(detail))
        self.progress += 1


def _is_whole(call: OpenCall) -> bool:
    text = "".join(call.arguments)
    try:
        return text.rstrip().endswith("}") and json.loads(text) is not None
    except ValueError:
        return False


def _usage(usage: Json) -> Usage:
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
    reasoning = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
    # OpenRouter says what it charged.
    cost = usage.get("cost")
    cost = float(cost) if isinstance(cost, int | float) and math.isfinite(cost) and cost >= 0 else None
    read, written = as_count(usage["prompt_tokens"]), as_count(usage.get("completion_tokens"))
    return Usage(read, written, as_count(cached), as_count(reasoning), cost)
