"""A docstring describes a tool's arguments, and nothing in it is lost."""

from typing import Annotated

import pytest
from pydantic import Field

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
    "docstring", [GOOGLE, GOOGLE.replace("\n\n", "\n"), GOOGLE.replace("Args:\n", "Arguments: \n\n"), NUMPY, SPHINX]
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
        NUMPY.replace("    Returns", "    Never book twice.\n\n    Returns"),
    ],
)
def test_a_section_that_holds_more_than_arguments_stays_in_the_description(docstring):
    description, arguments = described(docstring)
    assert "Never book twice." in description and arguments["city"].startswith("Where")
