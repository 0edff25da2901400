"""The doctor's checks. Each returns a sentence about what it saw, or raises `Failed` or `NotSupported`."""

import base64
import json
import re
import secrets
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice, product

from everloop.cli.doctor.conversation import Conversation, Failed, NotSupported, SendError
from everloop.cli.doctor.service import Target
from everloop.cli.screen import one_line
from everloop_client import InvalidRequest
from everloop_client.types import ChatMessage, Send, TextPart

Check = Callable[[Conversation, Target], str]

_SAYS_UNSUPPORTED = re.compile(
    r"(not|n't) support|only supported|not (enabled|allowed)|unknown variant|no endpoints|not a multi-?modal|takes no",
    re.IGNORECASE,
)
_COLOURS = ("red", "green", "blue", "yellow", "black", "white")
_THINGS = ("box", "cup", "book", "lamp", "bag", "hat", "key", "pen", "ball", "coat")
_PLACES = ("top", "bottom", "left", "right", "front", "back", "middle", "last")
_TOKENS_PER_SENTENCE = 9
# Hosted caches ignore a prefix under 1,024 tokens, and some of Claude's and Gemini's one under 4,096.
_PREFIX_TOKENS, _LONG_PREFIX_TOKENS = 1200, 4500
_CACHE_TRIES = 2
_MAX_TOOL_ROUNDS = 3


def reply(chat: Conversation, target: Target) -> str:
    """Check that the model answers a simple question."""
    chat.start()
    _expect_in_reply("Paris", chat.send("What is the capital of France? Answer in one word."))
    return "it answered a question"


def tool_round(chat: Conversation, target: Target) -> str:
    """Check that the model calls a tool and uses its result."""
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    description = "Get the current temperature in a city."
    with _detecting_unsupported(r"tool|function"):
        chat.start(
            tools=[{"type": "client", "name": "get_temperature", "description": description, "parameters": parameters}]
        )
        send = chat.send("What is the temperature in Oslo right now? Use the tool.")
    if not (calls := send["pending"]):
        raise Failed(f"it called no tool, and {_describe_reply(send)}")
    if "oslo" not in calls[0]["arguments"].lower():
        raise Failed(f"it was asked about Oslo, and called the tool with {one_line(calls[0]['arguments'], 200)}")
    degrees = str(31 + secrets.randbelow(9))
    # A small model may repeat its call before it answers.
    for _ in range(_MAX_TOOL_ROUNDS):
        send = chat.answer(calls, f"It is {degrees} degrees in Oslo. Now tell the user, in a plain sentence.")
        if not (calls := send["pending"]):
            break
    else:
        raise Failed("it kept calling the tool instead of using its result")
    _expect_in_reply(degrees, send)
    return "it called the tool and used its result"


def structured_output(chat: Conversation, target: Target) -> str:
    """Check that the model's output follows a JSON schema."""
    fields = {"name": {"type": "string"}, "age": {"type": "integer"}}
    schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    chat.start()
    output = chat.send("Maria is 42 years old. Give her name and age.", output_schema=schema)["output"]
    if output != {"name": "Maria", "age": 42}:
        raise Failed(f"expected Maria and 42, and the output was {one_line(json.dumps(output), 200)}")
    return "the output fits the schema and has the right values"


def image(chat: Conversation, target: Target) -> str:
    """Check that the model can see an image."""
    question = TextPart(type="text", text="What colour is this image? Answer in one word.")
    chat.start()
    with _detecting_unsupported(r"image|vision|multi-?modal"):
        send = chat.send([question, {"type": "image_url", "image_url": {"url": _green_square()}}])
    # A model that was shown nothing may list colours.
    if [colour for colour in _COLOURS if re.search(rf"\b{colour}\b", send["output_text"].lower())] != ["green"]:
        raise Failed(f"the image is green, and it {_describe_reply(send)}")
    return "it named the image's colour"


def shortened_session(chat: Conversation, target: Target) -> str:
    """Check that the model recalls a fact from a part of the session that was shortened to fit the budget."""
    code = str(1000 + secrets.randbelow(9000))
    chat.start(context={"budget_tokens": 2000, "projection_chars": 60})
    # This turn goes to the model, so that shortening changes a prompt that the provider has already seen.
    chat.send(f"Remember this: my locker code is {code}. Reply with OK.")
    # This turn is over the budget by itself. It costs nothing, since the model only ever sees its short form.
    story = "The cat slept in the sun all day. " * 400
    turn = [ChatMessage(role="user", content="Tell me a story."), ChatMessage(role="assistant", content=story)]
    chat.client.add_messages(chat.session_id, messages=turn)
    # Shortening adds the recall tools, and a small model calls whatever it is offered.
    send = chat.send("What is my locker code? It is in the record above, so answer without a tool.")
    blocks = chat.client.explain_prompt(chat.session_id, send["index"], 1)["blocks"]
    if any(block["source"] == "verbatim" and code in block["text"] for block in blocks):
        raise Failed("the session was not shortened")
    _expect_in_reply(code, send)
    return "it recalled a fact from the shortened part"


def cache_hit(chat: Conversation, target: Target) -> str:
    """Check that the provider caches a prompt's prefix from one send to the next."""
    tokens = _LONG_PREFIX_TOKENS if re.search("claude|gemini", target.id.lower()) else _PREFIX_TOKENS
    if target.window:
        tokens = min(tokens, target.window // 2)
    facts = (f"The {c} {thing} is on the {place} shelf." for place, c, thing in product(_PLACES, _COLOURS, _THINGS))
    # A random first line keeps this run from hitting an earlier run's cache.
    lines = [f"Stock list {secrets.token_hex(4)}.", *islice(cycle(facts), tokens // _TOKENS_PER_SENTENCE)]
    chat.start(instructions=" ".join(lines))
    question = "Is there a red box? Answer yes or no."
    chat.send(question)
    cached = 0
    # Some caches take a moment to fill, and some miss now and then.
    for _ in range(_CACHE_TRIES):
        usage = chat.send(question)["usage"]
        cached = max(cached, usage["cached_tokens"])
        if cached >= tokens // 2:
            return f"{cached:,} of {usage['input_tokens']:,} input tokens came from the cache"
    if cached or _is_known_to_cache(target):
        raise Failed(f"{cached:,} of {usage['input_tokens']:,} input tokens came from the cache; the rest cost in full")
    raise NotSupported("the provider reports no cached tokens")


CHECKS: dict[str, Check] = {
    "reply": reply,
    "tool round": tool_round,
    "structured output": structured_output,
    "image": image,
    "shortened session": shortened_session,
    "cache hit": cache_hit,
}
# Models sample their answers, so one wrong answer proves little. The image gets one try, as a colour can be guessed.
TRIES: dict[Check, int] = {reply: 3, tool_round: 3, structured_output: 3, shortened_session: 3}


def _expect_in_reply(answer: str, send: Send) -> None:
    if answer.lower() not in send["output_text"].lower():
        raise Failed(f"expected {answer}, and it {_describe_reply(send)}")


def _describe_reply(send: Send) -> str:
    text = one_line(send["output_text"], 200)
    return f'said "{text}"' if text else f"said nothing (stop reason: {send['stop_reason']})"


@contextmanager
def _detecting_unsupported(feature: str) -> Iterator[None]:
    """Raise `NotSupported` if the service or the provider says that the model lacks the feature."""
    try:
        yield
    except InvalidRequest as error:
        raise (NotSupported if re.search(feature, error.detail, re.IGNORECASE) else Failed)(error.detail) from None
    except SendError as error:
        if re.search(feature, str(error), re.IGNORECASE) and _SAYS_UNSUPPORTED.search(str(error)):
            raise NotSupported(str(error).removeprefix(f"{error.code}: ")) from None
        raise


def _is_known_to_cache(target: Target) -> bool:
    """Return whether the model should report cached tokens.

    The provider `openai` may be any compatible server, so the model's name is checked too.
    """
    if target.provider == "deepseek" or "claude" in target.id.lower():
        return True
    return target.provider in ("openai", "azure") and bool(re.match(r"gpt-(4o|4\.|[5-9])|o[1-9]", target.id))


def _green_square(side: int = 128) -> str:
    """Return a PNG as a data URL."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    rows = (b"\0" + bytes((0, 170, 0)) * side) * side
    png = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
