import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.providers.openai.stream import ReplyStream
from tests.support.model import chunk


def wire(*chunks, newline="\n"):
    return "".join(f": ping{newline}data: {json.dumps(c, ensure_ascii=False)}{newline * 2}" for c in chunks).encode()


def read(*pieces):
    deltas = []
    stream = ReplyStream("p", deltas.append)
    for piece in pieces:
        stream.feed(piece)
    reply = stream.finish()
    assert "".join(deltas) == reply.text
    return reply


def piece(name=None, arguments=None, **head):
    return chunk({"tool_calls": [{**head, "function": {"name": name, "arguments": arguments}}]})


@given(st.lists(st.integers(0, 600)), st.sampled_from(["\n", "\r\n"]))
def test_however_the_bytes_are_split_the_reply_is_the_same(cuts, newline):
    usage = {"prompt_tokens": 7, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}}
    chunks = (
        chunk({"content": "é🙂\u2028"}),
        chunk({"content": "中\n"}),
        piece("f", '{"é":1}', index=0),
        chunk(finish="stop"),
    )
    data = wire({"choices": []}, *chunks, {"choices": [], "usage": usage}, newline=newline)
    edges = [0, *sorted(cuts), len(data) + 600]
    reply = read(*(data[start:end] for start, end in zip(edges, edges[1:], strict=False)))  # noqa: RUF007
    assert (reply.text, reply.calls[0].arguments, reply.usage.cached_tokens) == ("é🙂\u2028中\n", '{"é":1}', 4)


@pytest.mark.parametrize(
    ("pieces", "calls"),
    [
        ([piece("f", "{", id="a"), piece(None, "}")], [("f", "{}")]),
        ([piece("f", "{}"), piece("g", "{}")], [("f", "{}"), ("g", "{}")]),
        ([piece("f", "{}", index=0, id="a"), piece("g", "{}", index=0, id="b")], [("f", "{}"), ("g", "{}")]),
        ([piece("f", '{"x":', index=0, id="a"), piece("", "1}", index=0, id="")], [("f", '{"x":1}')]),
        ([piece("f", "{", index=0), piece("g", "{}", index=1), piece(None, "}", index=0)], [("f", "{}"), ("g", "{}")]),
        ([piece("f", {"x": 1}, index=0)], [("f", '{"x": 1}')]),
        ([piece("f", "null", index=0)], [("f", "{}")]),
    ],
)
def test_calls_are_assembled_whatever_the_server_leaves_out(pieces, calls):
    assert [(call.name, call.arguments) for call in read(wire(*pieces, chunk(finish="stop"))).calls] == calls
