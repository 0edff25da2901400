"""Reads shell commands without running them, to decide which are allowed, denied, or beyond the reach of undo."""
