"""Tenants, their keys, and their end users' tokens and JWTs."""

from typing import ClassVar

from everloop.domain.caller import Caller
from everloop.features.access import routes
from everloop.features.access.jwts import JwtVerifier
from everloop.features.access.key_sets import KeySets
from everloop.features.access.service import AccessService
from everloop.features.base import Core, Feature
from everloop.worker.jobs import Job


class AccessFeature(Feature):
    router = routes.router
    error_codes: ClassVar = {
        404: ("tenant_not_found", "key_not_found"),
        409: ("issuer_taken",),
        503: ("key_set_unavailable",),
    }

    def __init__(self, core: Core) -> None:
        admin_key = core.settings.api_key and core.settings.api_key.get_secret_value()
        jwts = JwtVerifier(core.writer.tenants, KeySets(core.outbound))
        self._service = AccessService(
            core.writer, core.agents, jwts, admin_key or None, core.settings.file_link_seconds
        )
        self.services = [self._service]
        self.jobs = [
            Job(self._service.check_for_several_tenants, every_seconds=2),
            Job(self._service.expire_tokens, every_seconds=600, is_chore=True),
        ]

    async def lock_out_user(self, caller: Caller, user: str) -> None:
        await self._service.revoke_tokens(caller, user)

    async def erase_user(self, caller: Caller, user: str) -> None:
        await self._service.delete_responses(caller, user)
