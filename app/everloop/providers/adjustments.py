"""Map a provider's error message to changes in the model's profile that would avoid the error.

For example, "temperature is not supported" adds `temperature` to the profile's `ignored_settings`. The loop retries
with the change, and `Models.learn` remembers it if the retry succeeds.
"""

import re
from collections.abc import Sequence

from everloop.domain.jsontext import Json
from everloop.providers.error_patterns import any_of

_UNSUPPORTED = r"(unsupported|not supported|not permitted|unknown|unrecognized|extra_forbidden|unavailable|not support)"
_RESPONSE_FORMAT = (
    r"response_format|json_schema|text\.format|output_config\.format|output format"
    r"|json_validate_failed|compiled grammar"
)
_SCHEMA_ERROR = r"invalid (json )?schema|in context=|keyword|\b(one|any|all)Of\b|\$ref|propert(y|ies)|\bschema[.:]"
_BAD_REASONING = r"(invalid|corrupted) .?(thought )?signature|encrypted.content|of type .reasoning. was provided"
_NO_TOOLS = (
    r"(not|n't) support (tool|function)(s\b(?! (with|of))|[ _-](call|use))|no endpoints found that support tool use"
    r"|(tools|tool[ _](use|calling)|function[ _]calling)\W{0,2} (is|are) not (supported|enabled) (with|for|by|on) "
    r"|requires --(enable-auto-tool-choice|jinja)"
)
_NOT_ALTERNATING = (
    r"\b(roles|conversation|requests|messages?|message\(s\))\s+((must|should)\s+)?(be\s+)?alternat"
    r"|and alternating \(u/a|not support successive user"
)
_OPTIONAL_SETTINGS = (
    *("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty", "seed", "stop"),
    *("parallel_tool_calls", "reasoning_effort"),
)
_REFUSED_SETTING = any_of(
    *(
        pattern.format(name=f"(?<![a-z_])({'|'.join(_OPTIONAL_SETTINGS)})(?![a-z_])")
        for pattern in (
            r"(?:unsupported|unknown|unrecognized) (?:parameter|value|request argument supplied)\W+{name}",
            r"{name}\W+(?:is|are) (?:not supported|unsupported|deprecated)",
            r"{name}: Extra inputs are not permitted",
            r"{name}\W+cannot both be",
        )
    )
)
_SUPPORTED_EFFORTS = re.compile(
    r"effort.{0,300}?(?:supported (?:values|levels)(?: are)?:|must be one of)([^\n.]+)", re.IGNORECASE | re.DOTALL
)
# Each rule holds patterns that must all match the error, followed by the profile changes to try in order.
_RULES: list[tuple[tuple[str, ...], *tuple[Json, ...]]] = [
    ((r"bound to a different conversation",), {"stale_thinking": "drop"}, {"reasoning_refused": True}),
    ((r"block_binding|thinking-binding",), {"stale_thinking": "omit"}),
    ((r"encrypted content is not supported",), {"efforts": []}),
    ((_BAD_REASONING,), {"reasoning_refused": True}),
    ((r"thinking level", _UNSUPPORTED), {"efforts": ["low", "medium", "high"]}),
    ((r"thinking\.type\.(enabled|disabled)", _UNSUPPORTED), {"thinking_types": ["adaptive"], "reasoning_off": None}),
    ((r"tool_choice", r"thinking|for this model", _UNSUPPORTED), {"forced_tool_choice": False}),
    ((_NO_TOOLS,), {"tools": "none"}),
    (
        (r"reasoning_content", r"must be passed|missing|required"),
        {"reasoning_field": "reasoning_content"},
        {"reasoning_on_every_reply": True},
    ),
    ((r"reasoning(_content)?\W", r"message", _UNSUPPORTED), {"reasoning_field": None}),
    ((r"use .?max_completion_tokens",), {"max_tokens_field": "max_completion_tokens"}),
    ((r"max_completion_tokens", _UNSUPPORTED), {"max_tokens_field": "max_tokens"}),
    ((r"tool.?call.?id", r"length of 9|9 (alphanumeric )?(characters|letters)"), {"call_id_length": 9}),
    ((r"role .?user.? after role .?tool|but got user",), {"user_after_tool": False}),
    ((_NOT_ALTERNATING,), {"roles_alternate": True, "user_after_tool": False}),
    ((r"stream_options", _UNSUPPORTED), {"stream_options": False}),
    ((r"\beffort\b", _UNSUPPORTED), {"ignored_settings": ["reasoning_effort"]}),
    # A fault in one schema says nothing about the model, so it must not be remembered for other sessions.
    ((_RESPONSE_FORMAT, _SCHEMA_ERROR), {"schema_refused": True}),
    ((_RESPONSE_FORMAT, _UNSUPPORTED), {"structured": "none"}),
    ((_RESPONSE_FORMAT,), {"schema_refused": True}),
]


def suggest_adjustments(text: str) -> Sequence[Json]:
    """Return the profile changes to try for an error with this text, best first. The result may be empty."""
    if named := _SUPPORTED_EFFORTS.search(text):
        return [{"efforts": re.findall(r"none|minimal|low|medium|x?high|max", named[1])}]
    if setting := _REFUSED_SETTING.search(text):
        return [{"ignored_settings": [setting[setting.lastindex or 0].lower()]}]
    matching = (changes for patterns, *changes in _RULES if all(re.search(p, text, re.IGNORECASE) for p in patterns))
    return next(matching, [])
