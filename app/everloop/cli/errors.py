"""The error that ends a terminal command."""


class CommandError(Exception):
    """The command cannot continue. The message is shown to the user."""
