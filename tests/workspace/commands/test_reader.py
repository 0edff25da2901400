"""No text can take the service's process down with the parser."""

import asyncio
import random

from everloop.workspace.commands.reader import ScriptReader

PIECES = [
    *(
        "{",
        "{1..",
        "}",
        "$(",
        ")",
        "${a:-",
        "$((",
        "[[ ",
        " =~ ",
        "<<",
        "<<E\n",
        "`",
        "'",
        '"',
        "\\",
        "\n",
        " ",
        "|",
        "a",
    ),
    *("😀", "\U0010ffff", "é", "日", "\u2028", "\ufeff", "\ud800", "\0", "\r", "eval $'{\\uffff'"),
]


def with_reader(work):
    async def main():
        reader = ScriptReader()
        try:
            await work(lambda text: reader.read(text, (), "/workspace", {}, "/workspace"))
        finally:
            await reader.close()

    asyncio.run(main())


def test_a_script_that_exhausts_the_parser_is_given_up_and_the_next_is_read():
    async def work(read):
        costly, ordinary = await asyncio.gather(read("a|" * 50_000), read("ls"))
        assert costly.is_past_limit and "too much time or memory" in costly.doubt
        assert [command.words for command in ordinary.commands] == [["ls"]]

    with_reader(work)


def test_a_read_that_is_cancelled_does_not_give_its_answer_to_the_next():
    async def work(read):
        await read("ls")
        cancelled = asyncio.create_task(read("first"))
        await asyncio.sleep(0)
        cancelled.cancel()
        assert (await read("second")).commands[0].words == ["second"]

    with_reader(work)


def test_any_character_can_be_read_in_any_place():
    async def work(read):
        choose = random.Random(0)
        for text in ("echo {😀", *("".join(choose.choices(PIECES, k=5)) for _ in range(500))):
            assert not (await read(text)).is_past_limit, ascii(text)

    with_reader(work)
