"""Holds back a call that repeats one whose outcome is unknown, until a person decides.

This is not a hook, so no permission mode, remembered approval or other hook can get around it.
"""

from dataclasses import replace
from functools import partial

from everloop.domain.call import Call, CallDecision
from everloop.domain.outcomes import still_unknown
from everloop.domain.permissions import Ask
from everloop.domain.state import SessionState
from everloop.loop.run import Run
from everloop.store import outcomes
from everloop.store.database import retry_on_outage
from everloop.tools.tool import Tool

_WARNING = "The same call was interrupted earlier, and may have taken effect. Check before you run it again."


async def check_for_repeat(run: Run, call: Call, tool: Tool, decision: CallDecision) -> CallDecision:
    """Return the decision as it is, unless the call is a repeat. A repeat takes the first call's key, and waits."""
    if call.key or not decision.fingerprint or not (key := await _unknown_key(run, decision.fingerprint)):
        return decision
    # The tool's owner has said that running it again under the same key is safe.
    if tool.crash_policy == "retry":
        return replace(decision, key=key)
    preview = f"{_WARNING}\n\n{decision.ask.preview}" if decision.ask and decision.ask.preview else _WARNING
    if call.approved_by:
        # The approval was given before this was known, and a copy of it may still be on its way.
        ask = Ask(preview=preview, interruption=1, repeats=key)
        return replace(decision, key=key, pending_kind="interrupted", ask=ask)
    ask = Ask(preview=preview, expires_at=(tool.approval or run.agent.spec.approvals).expiry(), repeats=key)
    return replace(decision, key=key, pending_kind="approval", ask=ask, approved_by=None)


async def hold_if_repeat(run: Run, call: Call) -> bool:
    """Check a ready call again, since the same call may have been interrupted while it waited for its turn.

    Return True if it now waits for a person.
    """
    if not (call.fingerprint and (tool := run.tool(call.name))):
        return False
    ready = CallDecision(call.arguments, call.read_only, None, call.ask, call.approved_by)
    ready = replace(ready, fingerprint=call.fingerprint, edit=call.edit)
    if (decision := await check_for_repeat(run, call, tool, ready)) != ready:
        run.stage(partial(SessionState.apply_call_decision, call_id=call.id, decision=decision))
    return decision.pending_kind is not None


async def _unknown_key(run: Run, fingerprint: str) -> str | None:
    """Return the idempotency key of the oldest call with this fingerprint whose outcome is still unknown."""
    session = run.state.session
    if not (session.has_unknown_outcomes or session.has_children or session.lineage):
        return None
    stored = await retry_on_outage(partial(outcomes.with_fingerprint, run.runtime.committer.db, fingerprint))
    staged = run.state.writes.calls
    calls = [call for call in stored if call.id not in staged]
    calls += [call for call in staged.values() if call.outcome and call.fingerprint == fingerprint]
    return next((unknown.key for unknown in still_unknown(calls)), None)
