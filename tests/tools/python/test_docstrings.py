"""A docstring describes a tool's arguments, and nothing in it is lost."""

import re
from dataclasses import dataclass
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from everloop import ToolContext, tool
from everloop.tools.plugins import load_plugins

GOOGLE = """Book a room.

    Args:
        city (str): Where to stay,
            by its English name.
        nights: How long.
        context: Given by the service.

    Returns:
        The booking's number.
    """
NUMPY = """Book a room.

    Parameters
    ----------
    city : str
        Where to stay,
        by its English name.
    nights : int, optional
        How long.

    Returns
    -------
    str
        The booking's number.
    """
SPHINX = """Book a room.

    :param str city: Where to stay,
        by its English name.
    :param nights: How long.
    :type nights: int
    :returns: The booking's number.
    """


def described(docstring):
    def book(context: ToolContext, city: str, nights=1, guests: Annotated[int, Field(description="Adults.")] = 1): ...

    book.__doc__ = docstring
    built = load_plugins([tool(book)]).tools["book"]
    properties = built.definition.parameters["properties"]
    return built.description, {name: " ".join(part.get("description", "").split()) for name, part in properties.items()}


@pytest.mark.parametrize(
    "docstring",
    [
        *(GOOGLE, GOOGLE.replace("\n\n", "\n"), GOOGLE.replace("Args:\n", "Arguments: \n\n"), NUMPY, SPHINX),
        *(
            re.sub(r" {8}(city|nights|context)", line, GOOGLE)
            for line in (r"    - \1", r"      * **\1**", r"      `\1`")
        ),
    ],
)
def test_each_style_describes_the_arguments_and_keeps_the_rest(docstring):
    description, arguments = described(docstring)
    assert arguments == {"city": "Where to stay, by its English name.", "nights": "How long.", "guests": "Adults."}
    assert description.startswith("Book a room.") and description.endswith("The booking's number.")
    assert "Where" not in description and "service" not in description


def test_a_docstring_may_begin_with_its_arguments():
    assert described("Args:\n        city: Where to stay.\n    ")[1]["city"] == "Where to stay."


def test_an_annotations_description_comes_first():
    assert described(GOOGLE.replace("nights", "guests"))[1]["guests"] == "Adults."


@pytest.mark.parametrize(
    "docstring",
    [
        GOOGLE.replace("nights: How long.", "Never book twice."),
        GOOGLE.replace("nights: How long.", "Warning: Never book twice."),
        GOOGLE.replace("    nights: How long.", "  Note: Never book twice."),
        NUMPY.replace("    Returns", "    Never book twice.\n\n    Returns"),
    ],
)
def test_a_section_that_holds_more_than_arguments_stays_in_the_description(docstring):
    description, arguments = described(docstring)
    assert "Never book twice." in description and arguments["city"].startswith("Where")


def test_a_list_in_a_description_keeps_its_bullets():
    _, arguments = described("Book.\n\nArgs:\n    city: One of:\n        - nights: a town\n        - days: another")
    assert arguments["city"] == "One of: - nights: a town - days: another"


def test_text_in_an_annotation_describes_its_argument():
    def book(city: Annotated[str, "Where."], nights: Annotated[int, "Unused.", Field(description="How long.")]): ...

    properties = load_plugins([tool(book)]).tools["book"].parameters["properties"]
    assert [part["description"] for part in properties.values()] == ["Where.", "How long."]


def test_a_class_is_described_by_its_authors_words_alone():
    class Model(BaseModel):
        city: str = Field(description="Where.")

    @dataclass
    class Record:
        city: Annotated[str, "Where."]

    class Plain:
        """Book a room."""

        def __init__(self, city: str):
            """Args:
            city: Where.
            """

    tools = load_plugins(map(tool, (Model, Record, Plain))).tools.values()
    assert [each.description for each in tools] == ["", "", "Book a room."]
    assert [each.parameters["properties"]["city"]["description"] for each in tools] == ["Where."] * 3
