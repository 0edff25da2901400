"""Reading how far one tool call has come, also while its answer is not among the messages yet."""

from typing import ClassVar

from everloop.features.base import Core, Feature
from everloop.features.calls import routes
from everloop.features.calls.service import CallService


class CallsFeature(Feature):
    router = routes.router
    error_codes: ClassVar = {404: ("call_not_found",)}

    def __init__(self, core: Core) -> None:
        self.services = [CallService(core.writer)]
