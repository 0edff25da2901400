"""What the routers for OpenAI clients have in common."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from everloop.api.routing import v1_router


async def _parameters_of_sdks(
    api_version: Annotated[str | None, Query(alias="api-version", include_in_schema=False)] = None,
    beta: Annotated[bool, Query(include_in_schema=False)] = False,
) -> None:
    """Accept what OpenAI's SDKs add to a URL: `AzureOpenAI` its version, and `client.beta.responses` a flag."""


def openai_router() -> APIRouter:
    return v1_router("OpenAI", Depends(_parameters_of_sdks))
