"""Splits a docstring into the description of a tool and those of its arguments."""

import re
import textwrap
from collections.abc import Collection
from typing import Literal

# These only find the lines about parameters, which griffe then reads. The rest stays exactly as it was written.
_SECTIONS: dict[Literal["google", "numpy", "sphinx"], str] = {
    "google": r"^(?:Keyword |Other )?(?:Args|Arguments|Params|Parameters):\n(?:\n*(?:[ \t]+|[-*] ).*\n)+\n*",
    "numpy": r"^(?:Other )?Parameters\n-{3,}\n(?:(?!.+\n-{3,}\n).*\n)+",
    "sphinx": r"^:(?:param|parameter|arg|argument|key|keyword|type) .*\n(?:[ \t]+.*\n)*",
}


def split_docstring(docstring: str, parameters: Collection[str]) -> tuple[str, dict[str, str]]:
    """Return the docstring without its section about these parameters, and each one's description by its name.

    A section that has anything else in it is left in the docstring, so that the model still gets all of it.
    """
    text = re.sub(r"[ \t]+$", "", docstring, flags=re.MULTILINE) + "\n"
    # A docstring that opens with its heading has lost the indentation of the lines below. That of `__init__` comes
    # after its class's.
    if heading := re.fullmatch(r"((?:.*\n)?Args:\n)(?![-*] )(\S.*)", text, re.DOTALL):
        text = heading[1] + textwrap.indent(heading[2], "    ")
    for style, pattern in _SECTIONS.items():
        section = re.compile(pattern, re.MULTILINE | re.IGNORECASE)
        if blocks := section.findall(text):
            if style == "google":
                blocks = [_without_markdown(block, parameters) for block in blocks]
            found = _descriptions(blocks, style)
            known = {name: description for name, description in found.items() if name in parameters}
            # In Google's style, griffe skips a line of the section that it cannot read.
            prose = [line.split(":", 1)[-1].strip() for line in "".join(blocks).splitlines() if style == "google"]
            is_all_read = known == found and all(line in "\n".join(known.values()) for line in prose)
            return section.sub("", text).strip() if known and is_all_read else docstring, known
    return docstring, {}


def _without_markdown(block: str, parameters: Collection[str]) -> str:
    """Remove the blank line after the heading, and a bullet, backticks or bold around each parameter's name."""
    name = rf"(`|\*\*|)({'|'.join(map(re.escape, parameters))})\1(?= *[(:])"
    heading, _, body = block.partition("\n")
    # A line that is indented further belongs to a description, and keeps its bullet.
    body = re.sub(rf"^(?:[-*] +)?{name}", r"\2", textwrap.dedent(body).lstrip("\n"), flags=re.MULTILINE)
    return f"{heading}\n{textwrap.indent(body, '    ')}"


def _descriptions(blocks: list[str], style: Literal["google", "numpy", "sphinx"]) -> dict[str, str]:
    # griffe takes a tenth of a second to import, which a plugin without such docstrings need not pay.
    import griffe

    sections = griffe.Docstring("\n\n".join(["Summary.", *blocks])).parse(style, warnings=False)
    kinds = griffe.DocstringSectionParameters, griffe.DocstringSectionOtherParameters
    return {
        parameter.name.lstrip("\\*"): parameter.description.strip()
        for section in sections
        if isinstance(section, kinds)
        for parameter in section.value
    }
