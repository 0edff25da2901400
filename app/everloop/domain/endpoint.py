"""The fields that are common to the specs of HTTP endpoints: tools, MCP servers and hooks."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field
from yarl import URL

from everloop.domain.fields import Name, StrictModel

HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")]
HeaderValue = Annotated[str, Field(pattern=r"^[\t -~]*$")]

Method = Literal["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"]
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
"""The methods that HTTP defines as changing nothing."""

_FRAMING_HEADERS = ("content-length", "transfer-encoding")


def validate_web_url(text: str) -> str:
    url = URL(text)
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("give a URL that begins with http:// or https:// and names a host")
    if url.user or url.password:
        raise ValueError("anyone who can read the agent can see its URLs; put credentials in headers")
    return text


def origin_of(url: str) -> str:
    """Return a URL's scheme, host and port in one spelling, so that origins can be compared as text."""
    parts = URL(url)
    return str(URL.build(scheme=parts.scheme, host=parts.raw_host or "", port=parts.port))


def _validate_origin(text: str) -> str:
    url = URL(text)
    is_bare = url.path_qs == "/" and not (url.user or url.password or url.fragment or "*" in text)
    if url.scheme not in ("http", "https") or not url.host or not is_bare:
        raise ValueError("give an origin such as https://api.example or http://localhost:8080, with no path or *")
    return origin_of(text)


def _reject_framing_headers(headers: dict[str, str]) -> dict[str, str]:
    if found := [name for name in headers if name.lower() in _FRAMING_HEADERS]:
        raise ValueError(f"the service sets {found[0]} itself")
    return headers


WebUrl = Annotated[str, AfterValidator(validate_web_url)]
WebOrigin = Annotated[str, Field(max_length=300), AfterValidator(_validate_origin)]
Headers = Annotated[dict[HeaderName, HeaderValue], Field(max_length=100), AfterValidator(_reject_framing_headers)]


class EndpointSpec(StrictModel):
    """The base of specs for endpoints that the service calls with secret headers."""

    headers: Headers | None = Field(
        None,
        description="Headers to send with each request. They are write-only. If left out, the stored headers are "
        "kept, unless the URL has changed.",
    )


class UserEndpointSpec(EndpointSpec):
    """The base of specs for endpoints that are also sent a credential of the session's user."""

    credential: Name | None = Field(
        None,
        description="The name of the user's credential that each call needs. If left out, a credential with the tool's "
        "own name is sent if the user has one.",
    )


class SignedEndpointSpec(EndpointSpec):
    """The base of specs for endpoints whose requests can also be signed."""

    secret: str | None = Field(
        None,
        description="A secret that signs each request, following Standard Webhooks. It is write-only. An empty string"
        " removes it.",
    )
