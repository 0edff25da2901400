"""Runs a process from start to stop: its database, its socket, its signals and its worker processes."""

from everloop.server.chat import serve_chat
from everloop.server.commands import migrate, serve, serve_doctor, work
from everloop.server.restores import restore

__all__ = ["migrate", "restore", "serve", "serve_chat", "serve_doctor", "work"]
