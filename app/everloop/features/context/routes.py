"""The routes that inspect a session's context."""

from typing import Annotated

from fastapi import Query

from everloop.api.authorization import Audience, allow
from everloop.api.dependencies import (
    CallerDep,
    service,
)
from everloop.api.problems import documented
from everloop.api.routing import Index, UserId, v1_router
from everloop.api.schemas.views import PageView
from everloop.domain.context import Fold, Projection
from everloop.domain.errors import NotFound
from everloop.domain.page import Page, Paging
from everloop.domain.search import Hit
from everloop.features.context.schemas import ExplainedView, FoldView, HitView, ProjectionView, SearchQuery
from everloop.features.context.service import ContextService, ExplainedPrompt

router = v1_router("context")

ContextServiceDep = Annotated[ContextService, service(ContextService)]

_NOT_FOUND = documented(NotFound)


@router.get("/sessions/{session_id}/projections", response_model=PageView[ProjectionView], responses=_NOT_FOUND)
async def list_projections(
    caller: CallerDep, context: ContextServiceDep, session_id: str, paging: Annotated[Paging, Query()]
) -> Page[Projection]:
    """List the projections, which are the short forms of finished sends. `verbatim` mode has none."""
    return await context.projections(caller, session_id, paging)


@router.get("/sessions/{session_id}/folds", response_model=PageView[FoldView], responses=_NOT_FOUND)
async def list_folds(
    caller: CallerDep, context: ContextServiceDep, session_id: str, paging: Annotated[Paging, Query()]
) -> Page[Fold]:
    """List the folds, which are summaries of earlier sends.

    Each fold includes the one before it, and prompts use the last one that is not discarded.
    """
    return await context.folds(caller, session_id, paging)


@router.get("/sessions/{session_id}/search", response_model=PageView[HitView], responses=_NOT_FOUND)
@allow(Audience.READERS, scope="search")
async def search_messages(
    caller: CallerDep, context: ContextServiceDep, session_id: str, query: Annotated[SearchQuery, Query()]
) -> Page[Hit]:
    """Search the session's messages by relevance, as the model's `recall` tool does.

    An end user searches only their own inputs and the replies' text.
    """
    return Page(await context.search(caller, session_id, query.q, query.limit), None)


@router.get("/users/{user:path}/search", response_model=PageView[HitView])
@allow(Audience.READERS, scope="search")
async def search_user_messages(
    caller: CallerDep, context: ContextServiceDep, user: UserId, query: Annotated[SearchQuery, Query()]
) -> Page[Hit]:
    """Search a user's inputs and the replies' text, in their 500 most recently active sessions."""
    return Page(await context.search_user(caller, user, query.q, query.limit), None)


@router.get(
    "/sessions/{session_id}/sends/{index}/rounds/{round}/prompt", response_model=ExplainedView, responses=_NOT_FOUND
)
async def explain_prompt(
    caller: CallerDep, context: ContextServiceDep, session_id: str, index: Index, round: Index
) -> ExplainedPrompt:
    """Get the request that the provider was sent in a round, and where each part of it came from."""
    return await context.explain(caller, session_id, index, round)
