"""Reads a leaf's output, or why it has none, from the way in which its send ended."""

from typing import Any

from everloop.domain.call import EXPIRED_RESULTS
from everloop.domain.lineage import ChildSendState
from everloop.domain.send import Notice
from everloop.domain.text import shorten
from everloop.domain.workflow import AgentNode, WaitNode
from everloop.loop.children.single_call import CallOutput
from everloop.workflows.failures import NodeFailed

_MAX_ERROR_CHARS = 2000


def of_agent(spec: AgentNode, ended: ChildSendState) -> Any:
    _require_finished(ended, may_retry=True)
    return ended.text if spec.output_schema is None else ended.output


def of_tool(name: str, ended: ChildSendState, warnings: list[Notice]) -> Any:
    """Return the tool's result. `warnings` are those of the send, which say why a tool was not available."""
    output: CallOutput = ended.output
    # A call that has worked counts even if its send was then aborted. A hook that stops the send also stops the run.
    if output and "value" in output and ended.stop_reason != "hook":
        return output["value"]
    _require_finished(ended, may_retry=bool(ended.error))
    cause = " ".join(warning.message for warning in warnings) or output["error"]
    if output["private"]:
        cause = "the tool is private, so the cause is only in the node's session"
    raise NodeFailed(
        "outcome_unknown" if output["outcome_unknown"] else "tool_failed",
        f"{name} failed: {shorten(cause, _MAX_ERROR_CHARS)}",
        # Wrong arguments stay wrong, and whoever refused a call is not asked again.
        may_retry=output["has_run"] or bool(warnings),
    )


def of_wait(spec: WaitNode, ended: ChildSendState) -> Any:
    output: CallOutput = ended.output
    if output and "value" in output:
        return output["value"]
    _require_finished(ended, may_retry=False)
    if spec.timeout_seconds is None or output["error"] != EXPIRED_RESULTS["question"].text:
        raise NodeFailed("declined", shorten(output["error"], _MAX_ERROR_CHARS))
    if "timeout_output" not in spec.model_fields_set:
        raise NodeFailed("timeout", f"nobody answered in {spec.timeout_seconds:g} seconds")
    return spec.timeout_output


def _require_finished(ended: ChildSendState, may_retry: bool) -> None:
    if reason := ended.incomplete_reason:
        is_aborted = ended.status == "aborted"
        code = ended.error.code if ended.error else "aborted" if is_aborted else "incomplete"
        raise NodeFailed(code, reason, may_retry and not is_aborted)
