"""Listing the models and the ready-made tools that a tenant may put in an agent's spec."""

from everloop.features.base import Core, Feature
from everloop.features.catalog import routes
from everloop.features.catalog.service import CatalogService


class CatalogFeature(Feature):
    router = routes.router

    def __init__(self, core: Core) -> None:
        self.services = [CatalogService(core.runtime)]
