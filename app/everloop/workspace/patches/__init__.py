"""Reads a patch as models, git and other tools write it, and applies its hunks. `parsing` is the entry point."""
