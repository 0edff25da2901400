"""`everloop dev`: a service that is replaced whenever one of the project's files changes."""

from everloop.server.dev.reloader import develop

__all__ = ["develop"]
