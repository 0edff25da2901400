"""What a stored agent keeps of an OpenAPI document. A version needs nothing else, so the document may change or go."""

from typing import Annotated, Literal

from pydantic import Field

from everloop.domain.endpoint import Method, WebUrl
from everloop.domain.fields import StrictModel
from everloop.domain.jsontext import Json

MAX_OPERATIONS = 500

Path = Annotated[str, Field(pattern=r"^/[^?#]*$")]
Style = Literal["simple", "label", "matrix", "form", "spaceDelimited", "pipeDelimited", "deepObject", "json"]
"""How a value is written as text. `json` is ours, for a value that the document gives a JSON media type."""


class Encoding(StrictModel):
    """How a list or an object is written as text."""

    style: Style = "simple"
    explode: bool = False


class Parameter(Encoding):
    """One of a tool's arguments, and its place in the request."""

    argument: str
    place: Literal["path", "query", "header", "field", "body"] = Field(
        description="`field` is one member of the request's body, and `body` is all of it."
    )
    name: str = Field(description="The name that the API knows it by.")


class Body(StrictModel):
    """How the body of an operation's request is written."""

    media_type: str = Field(pattern=r"^[!-~][ -~]*$")
    format: Literal["json", "form", "multipart", "text"]
    required: bool
    encodings: dict[str, Encoding] = Field(default_factory=dict, description="Those of a form's fields, by name.")


class Operation(StrictModel):
    """One operation of an API, which becomes one tool."""

    id: str = Field(description="Its `operationId`, or else a name that is made from its method and path.")
    choice: int = Field(ge=0, description="The position in `operations` of the item that chose it.")
    description: str
    method: Method
    path: Path
    arguments: Json = Field(description="The JSON Schema of the tool's arguments.")
    parameters: list[Parameter]
    body: Body | None = None
    other_paths: list[str] = Field(
        default_factory=list, description="The paths of other operations, which an argument must not lead to."
    )


class ResolvedApi(StrictModel):
    """The chosen operations of an OpenAPI document, as they were when the service read it."""

    digest: str = Field(description="Identifies the document's URL and the choice of operations that this is for.")
    server: WebUrl | None = Field(description="The document's server, if it gives a usable one.")
    base_path: str = Field(pattern=r"^(/[^?#]*)?$", description="The path of a relative server, for a `url` with none.")
    operations: list[Operation] = Field(max_length=MAX_OPERATIONS, fail_fast=True)
