"""Caches the messages from which a running send's prompts are built.

Here the *window* is the part of the log after the last fold, and not a model's context window. The *plan* says how far
those messages are shortened in a prompt. The session stores the plan's positions as its *horizon*.
"""

from dataclasses import replace

from everloop.context import reminders
from everloop.context.planner import Planner
from everloop.context.window import Window
from everloop.domain.context import HORIZON_POSITIONS, Plan, Projection, WorkingSet
from everloop.domain.entry import Entry
from everloop.domain.message import Message
from everloop.domain.session import Session
from everloop.domain.state import SessionState, StateChange
from everloop.loop.agent import Agent
from everloop.store import attachments, messages, windows
from everloop.store.database import Database


def stored_plan(session: Session, agent: Agent) -> Plan:
    """Return the plan that the session's stored horizon describes."""
    horizon, policy = session.horizon, agent.spec.context
    cursors = {name: getattr(horizon, name) for name in HORIZON_POSITIONS}
    return Plan(session.last_seq, policy.mode, horizon.fold, **cursors, spill_chars=policy.spill_chars)


class WindowCache:
    """Loads a send's window once and then appends to it. It also holds the current plan.

    Changes to the plan stay in memory until `take_unsaved` returns them as a change to the session.
    """

    def __init__(self, db: Database, agent: Agent, send_index: int, newest: list[Message]) -> None:
        """`newest` are messages that the caller has just written, and that need not be read back."""
        self._db = db
        self._agent = agent
        self._send_index = send_index
        self._newest = [message for message in newest if message.send_index == send_index]
        self._window: Window | None = None
        self._last_seq = 0
        self._plan = Plan(0)
        self._due_fold_budget = 0
        self._unsaved_projections: list[Projection] = []
        self._unsaved_working_set: WorkingSet | None = None
        self._saved_text_hashes: set[str] = set()

    # The window

    @property
    def last_seq(self) -> int:
        """The `seq` of the last message in the window."""
        return self._last_seq

    def cached(self, session: Session) -> Window | None:
        """Return the window if it is loaded and up to date, and otherwise None."""
        return self._window if self._last_seq == session.last_seq else None

    async def load(self, session: Session, uncommitted: int = 0) -> Window:
        """Return the window, reading whatever is missing. The last `uncommitted` messages of the log are left out."""
        last_seq = session.last_seq - uncommitted
        if self._window is None:
            plan = replace(stored_plan(session, self._agent), last_seq=last_seq)
            known = self._newest if self._newest and self._newest[-1].seq == last_seq else []
            loaded = await windows.load(self._db, session.id, self._send_index, plan, self._agent.projector, known)
            self._window, self._plan, self._last_seq = loaded.window, plan, last_seq
            self._unsaved_projections += loaded.rebuilt
            self._unsaved_working_set = loaded.window.working_set if loaded.working_set_is_old else None
        elif self._last_seq < last_seq:
            missed = await messages.between(self._db, session.id, self._last_seq, last_seq)
            self._extend(await attachments.expand_attachments(self._db, session.id, missed))
        return self._window

    def add(self, committed: list[Message]) -> None:
        """Append messages that were just committed. If any has an attachment, `load` reads them all later instead."""
        if not any(message.has_attachments for message in committed):
            self._extend(committed)

    def reset_after_fold(self) -> None:
        """Drop the window, so that the next `load` starts from the new fold."""
        self._window, self._due_fold_budget = None, 0

    def _extend(self, appended: list[Message]) -> None:
        if self._window and appended[0].seq == self._last_seq + 1:
            self._window.messages += appended
            self._last_seq = appended[-1].seq

    # The plan

    @property
    def plan(self) -> Plan:
        return self._plan

    @property
    def due_fold_budget(self) -> int:
        """The token budget for the fold that should start when the send ends, or 0 if no fold is due."""
        return self._due_fold_budget

    def starting_plan(self) -> Plan:
        """Return the plan that a planner starts from: the current one, extended to the end of the window."""
        spill_chars = self._agent.spec.context.spill_chars
        numbered = self._agent.manages_context
        return replace(
            self._plan, last_seq=self._last_seq, spill_chars=spill_chars, summary_chars=None, numbered=numbered
        )

    def adopt(self, planner: Planner, budget: int) -> None:
        """Take over the plan and the new projections of a planner that has fitted the window into `budget`."""
        self._plan = planner.plan
        self._unsaved_projections += planner.new_projections
        if planner.fold_soon:
            self._due_fold_budget = budget

    def withdraw_stale_reminders(self, window: Window, entries: dict[str, Entry]) -> None:
        """Stop showing earlier reminders if one of them quotes an entry that has since been edited or deleted."""
        if reminders.must_be_withdrawn(window.messages, self._plan.withdrawn, entries):
            self._plan = replace(self._plan, withdrawn=self._last_seq)

    def drop_media(self, last_seq: int, only_links: bool) -> None:
        """Show the media of the messages up to `last_seq` as text labels."""
        if only_links:
            self._plan = replace(self._plan, links_dropped=last_seq)
        else:
            self._plan = replace(self._plan, media_dropped=last_seq)

    def take_unsaved(self, texts: dict[str, str]) -> StateChange:
        """Return a change that stores the plan, the new projections, and those `texts` that are not stored yet."""
        plan, projections, working_set = self._plan, self._unsaved_projections, self._unsaved_working_set
        new_texts = {hash_: text for hash_, text in texts.items() if hash_ not in self._saved_text_hashes}
        self._unsaved_projections, self._unsaved_working_set = [], None
        self._saved_text_hashes.update(new_texts)

        def save(state: SessionState) -> None:
            state.update_horizon(**{name: getattr(plan, name) for name in HORIZON_POSITIONS})
            state.writes.projections |= {projection.send_index: projection for projection in projections}
            state.writes.working_set = working_set or state.writes.working_set
            state.writes.prompt_texts |= new_texts

        return save
