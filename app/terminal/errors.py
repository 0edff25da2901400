class Refused(Exception):
    """The command cannot go on. The message is for whoever typed it."""


class Unreachable(Refused):
    """The same request may work later."""
