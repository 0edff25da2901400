"""The `web_search` tool, which queries the JSON API of the operator's SearXNG server."""

from typing import Any

from pydantic import BaseModel, Field, OnErrorOmit, ValidationError
from yarl import URL

from everloop.domain.addresses import AddressPolicy
from everloop.domain.call import Result
from everloop.domain.jsontext import Json, dump
from everloop.domain.text import shorten
from everloop.tools.builtin import object_schema
from everloop.tools.outbound import OutboundClient, OutboundError
from everloop.tools.tool import Invocation, Tool

_TIMEOUT_SECONDS = 20
_MAX_HITS, _MAX_ANSWERS, _MAX_INFOBOXES, _MAX_INFOBOX_LINES = 30, 5, 2, 15
# These fields of an answer are for SearXNG's own page.
_NOT_CONTENT = ("template", "engine", "engines", "parsed_url", "url", "forecasts")


class _Hit(BaseModel):
    url: str | None = None
    title: str | None = None
    content: str | None = None
    published: str | None = Field(None, alias="publishedDate")

    def to_text(self) -> str:
        title = shorten(self.title or "", 150) + (f" ({self.published[:10]})" if self.published else "")
        return "\n".join(filter(None, [title, shorten(self.url or "", 2000), shorten(self.content or "", 250)]))


class _Infobox(BaseModel):
    infobox: str | None = None
    id: Any = None
    content: str | None = None
    attributes: list[Json] | None = None
    urls: list[Json] | None = None

    def to_text(self) -> str:
        facts = [(each.get("label"), each.get("value")) for each in self.attributes or ()]
        links = [(each.get("title"), each.get("url")) for each in self.urls or ()] or [("Source", self.id)]
        pairs = (pair for kind in (facts, links) for pair in kind[:_MAX_INFOBOX_LINES])
        lines = [shorten(f"{label}: {value}", 300) for label, value in pairs if value not in (None, "")]
        return "\n".join(filter(None, [shorten(self.infobox or "", 150), shorten(self.content or "", 1000), *lines]))


class _SearchResponse(BaseModel):
    results: list[OnErrorOmit[_Hit]]
    answers: list[OnErrorOmit[str | Json]] = Field(default_factory=list)
    infoboxes: list[OnErrorOmit[_Infobox]] = Field(default_factory=list)
    corrections: list[str] = Field(default_factory=list)
    suggestions: list[str] = Field(default_factory=list)
    unresponsive_engines: list[list[str]] = Field(default_factory=list)

    def findings(self) -> list[str]:
        answers = [_answer_text(answer) for answer in self.answers[:_MAX_ANSWERS]]
        boxes = [box.to_text() for box in self.infoboxes[:_MAX_INFOBOXES]]
        hits = [hit.to_text() for hit in self.results if hit.url or hit.content][:_MAX_HITS]
        return list(filter(None, [*answers, *boxes, *hits]))


def _answer_text(answer: str | Json) -> str:
    """Write an answer. Older servers give text, and newer ones an object, which may be a translation or the weather."""
    fields = {"answer": answer} if isinstance(answer, str) else answer
    text = fields.get("answer") or dump(
        {key: value for key, value in fields.items() if value and key not in _NOT_CONTENT}
    )
    return "\n".join(filter(None, [f"Answer: {shorten(str(text), 1500)}", shorten(str(fields.get("url") or ""), 2000)]))


class Searxng:
    """Provides `web_search` as `tool`, and owns the HTTP client that it uses."""

    def __init__(self, url: str) -> None:
        base = URL(url)
        self._url = base.with_path(f"{base.path.rstrip('/').removesuffix('/search')}/search", keep_query=True)
        # A separate client lets searches reach this host, which may be private, without letting `fetch_url` reach it.
        self._outbound = OutboundClient(AddressPolicy([base.host or ""]))
        self.tool = Tool(
            "web_search",
            "Search the web. Gives titles, URLs and excerpts; fetch_url reads a page.",
            object_schema(
                "query",
                query={"type": "string", "pattern": r"\S", "maxLength": 1000},
                page={"type": "integer", "minimum": 1, "maximum": 20},
                time_range={"type": "string", "enum": ["day", "month", "year"]},
            ),
            self._search,
            read_only=True,
            ignores_blanks=True,
        )

    async def close(self) -> None:
        await self._outbound.close()

    async def _search(self, call: Invocation) -> Result:
        arguments = call.arguments
        query = {"q": arguments["query"], "format": "json", "pageno": int(arguments.get("page", 1))}
        if "time_range" in arguments:
            query["time_range"] = arguments["time_range"]
        try:
            response = await self._outbound.download(
                "GET", str(self._url.update_query(query)), {}, None, _TIMEOUT_SECONDS
            )
        except OutboundError as error:
            return Result.error(f"The search failed. {error}")
        if response.status == 403:
            return Result.error("SearXNG answered 403. Its operator must add json to search.formats in settings.yml.")
        if response.status != 200:
            return Result.error(f"SearXNG answered {response.status}.")
        try:
            parsed = _SearchResponse.model_validate_json(response.body)
        except ValidationError:
            return Result.error("The answer is not SearXNG's JSON, so searxng_url may be wrong.")
        findings = parsed.findings()
        others = parsed.corrections or ([] if findings else parsed.suggestions)
        advice = [f"Other queries to try: {shorten('; '.join(others), 300)}"] if others else []
        if findings:
            return Result.of("\n\n".join(findings + advice))
        if failed := "; ".join(": ".join(engine) for engine in parsed.unresponsive_engines):
            return Result.error(f"No results, and some engines failed: {shorten(failed, 500)}")
        return Result.of(" ".join(["No results.", *advice]))
