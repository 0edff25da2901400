"""The bodies of the catalog's responses."""

from pydantic import Field

from everloop.api.schemas.views import View


class ModelCatalogView(View):
    default: str = Field(description="The model of an agent that names none.")
    models: list[str] = Field(description="The default, the aliases, each provider's models, and then `demo`.")


class CatalogToolView(View):
    name: str
    description: str


class CatalogToolSetView(View):
    name: str
    tools: list[CatalogToolView]


class ToolCatalogView(View):
    """The names that a tool of each type may have."""

    builtin: list[CatalogToolSetView]
    python: list[CatalogToolView]
    mcp: list[str] = Field(description="The servers in `everloop.toml`, which need no `url`.")
