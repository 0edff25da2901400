"""The error that fails one node of a run."""

from everloop.domain.send import Notice
from everloop.domain.workflow import NodeRun


class NodeFailed(Exception):
    """A node cannot start, or has ended without an output. `may_retry` says that another attempt could succeed."""

    def __init__(self, code: str, message: str, may_retry: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.may_retry = may_retry

    def notice(self, node: NodeRun) -> Notice:
        return Notice(self.code, f"{node.id or node.path}: {self}")
