"""One round's prompt, made to fit: spill, project, fold, and smaller again if the provider refuses it."""

import asyncio
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256

from app.context import budget, layout, tokens
from app.context.planner import Planner
from app.domain.context import Plan
from app.domain.errors import Overflow
from app.domain.jsontext import dump
from app.domain.model import Model
from app.domain.prompt import Prompt, Reply, ToolOffer
from app.domain.state import SessionState
from app.hooks.points import ModelBefore
from app.loop.run import Run
from app.store.database import patiently
from app.tools.tool import Tool

_MOST_MESSAGES_IN_LINE = 1000


@dataclass(frozen=True, slots=True)
class Fitted:
    prompt: Prompt
    plan: Plan
    texts: dict[str, str]
    estimate: int
    parts: dict[str, int]
    """What no shortening can make smaller, by name."""
    input_fits: bool
    window: int | None

    @property
    def has_media(self) -> bool:
        return any(message.parts for message in self.prompt.messages)


def offers(tools: dict[str, Tool], recall: list[Tool], blocks: list[layout.Block]) -> list[ToolOffer]:
    wanted = recall if any(block.hides for block in blocks) else []
    return [tool.offer for tool in (*tools.values(), *(tool for tool in wanted if tool.name not in tools))]


class Tailor:
    def __init__(self, run: Run, before: ModelBefore, model: Model) -> None:
        self._run = run
        self._before = before
        self._model = model.name
        self._stated = model.window
        self._cap = model.output_limit(before.settings)
        self._learned = run.state.session.horizon.windows.get(model.name)
        self._guess = run.state.session.horizon.guessed_windows.get(model.name)
        self._recall = run.runtime.toolbox.recall(run.state.session)

    @property
    def _window(self) -> int | None:
        return min(filter(None, (self._stated, self._learned, self._guess)), default=None)

    async def fit(self) -> Fitted:
        run, sight, before = self._run, self._run.sight, self._before
        policy, tail = run.agent.spec.context, layout.tail(before.inject)
        parts = {
            "the instructions": tokens.of_text(before.instructions or ""),
            "the tools": tokens.of_tools([tool.offer for tool in before.tools.values()]),
        }
        fixed, reserved = (
            sum(parts.values()),
            layout.size(tail) + tokens.of_tools([tool.offer for tool in self._recall]),
        )
        while True:
            if run.has_staged or not (window := sight.at_hand(run.state.session)):
                async with run.effect():
                    window = await patiently(partial(sight.window, run.state.session))
            parts["the input"] = tokens.of_messages(message for message in window.running if message.role == "user")
            ratio = run.state.session.horizon.token_ratio
            room = budget.room(policy.budget_tokens, self._window, ratio, self._cap, fixed, parts["the input"])
            usable, limit = (max(size - reserved, size // 2) for size in (room.budget, room.limit))
            start = replace(sight.plan, last_seq=sight.last_seq, spill_chars=policy.spill_chars, summary_chars=None)
            planner = Planner(window, policy, start, usable, max(limit, parts["the input"]))
            # A long history that was just imported takes seconds.
            is_long = len(window.messages) > _MOST_MESSAGES_IN_LINE
            fold_to = await asyncio.to_thread(planner.fit) if is_long else planner.fit()
            sight.plan = planner.plan
            sight.unsaved += planner.new_projections
            sight.fold_soon = usable if planner.fold_soon else sight.fold_soon
            if fold_to is None:
                return self._fitted([*planner.blocks, *tail], parts, room.input_fits)
            self._save()
            async with run.effect():
                await run.runtime.folder.now(run.session_id, run.agent, usable, fold_to)
            await run.refresh()
            sight.forget()
            sight.fold_soon = 0

    async def refit(self, refused: Fitted, overflow: Overflow) -> Fitted:
        """Learn from the refusal. Raises if nothing smaller can be made."""
        counted = int(refused.estimate * self._run.state.session.horizon.token_ratio)
        window = budget.window_after_overflow(self._window, overflow.window, counted, self._cap)
        if window == overflow.window:
            self._learned = window
            self._teach(guess=None)
        else:
            self._guess = window
        smaller = await self.fit()
        if smaller.estimate >= refused.estimate or (overflow.window == self._window and not smaller.input_fits):
            name, size = max(refused.parts.items(), key=lambda part: part[1])
            raise Overflow(
                f"The prompt cannot be made to fit {self._model}: {name} alone, at about {size} tokens, "
                f"is the largest part. {overflow.message}"
            )
        return smaller

    async def refit_if_possible(self, cut: Fitted, counted: int) -> Fitted | None:
        """For a provider that read only `counted` tokens of the prompt, which is then about its window."""
        known, self._learned = self._learned, counted
        if (smaller := await self.fit()).input_fits and smaller.estimate < cut.estimate:
            return smaller
        self._learned = known
        return None

    def accept(self, fitted: Fitted, reply: Reply) -> None:
        """The provider took it: stage all that the round refers to, and what it taught."""
        self._save(fitted.texts)
        horizon = self._run.state.session.horizon
        if not (reply.usage.estimated or fitted.has_media):
            ratio = budget.corrected_ratio(horizon.token_ratio, fitted.estimate, reply.usage.input_tokens)
            self._run.stage(lambda state: state.move_horizon(token_ratio=ratio))
        if self._learned and reply.usage.input_tokens > self._learned:
            self._learned = None
        self._teach(self._guess and budget.widened(self._guess))

    def _fitted(self, blocks: list[layout.Block], parts: dict[str, int], input_fits: bool) -> Fitted:
        run, before = self._run, self._before
        tools = [] if before.closing else offers(before.tools, self._recall, blocks)
        as_usual = {
            "instructions": run.agent.instructions_for(run.state.session, run.state.current),
            "tools": offers(run.agent.tools_for(run.state.current), self._recall, blocks),
            "settings": run.agent.spec.model_settings,
            "tail": [],
            "output_schema": None,
        }
        kept = [item for item in before.inject if item.kept]
        used = {"instructions": before.instructions, "tools": tools, "settings": before.settings, "tail": kept}
        used["output_schema"] = before.output_schema
        texts = {source: dump(value) for source, value in used.items() if value != as_usual[source]}
        hashes = {source: sha256(text.encode()).hexdigest()[:24] for source, text in texts.items()}
        estimate = layout.size(blocks) + parts["the instructions"] + tokens.of_tools(tools)
        return Fitted(
            Prompt(before.instructions, layout.messages(blocks), tools, before.output_schema),
            replace(run.sight.plan, texts=hashes),
            {hashes[source]: text for source, text in texts.items()},
            estimate,
            parts,
            input_fits,
            self._window,
        )

    def _save(self, texts: dict[str, str] | None = None) -> None:
        sight = self._run.sight
        plan, projections, working_set = sight.plan, sight.unsaved, sight.unsaved_working_set
        new_texts = {hash_: text for hash_, text in (texts or {}).items() if hash_ not in sight.saved_texts}
        sight.unsaved, sight.unsaved_working_set = [], None
        sight.saved_texts.update(new_texts)

        def save(state: SessionState) -> None:
            state.move_horizon(projected=plan.projected, shrunk=plan.shrunk, rounds_folded=plan.rounds_folded)
            state.writes.projections |= {projection.send_index: projection for projection in projections}
            state.writes.working_set = working_set or state.writes.working_set
            state.writes.texts |= new_texts

        self._run.stage(save)

    def _teach(self, guess: int | None) -> None:
        horizon = self._run.state.session.horizon
        windows, guessed = (
            {model: size for model, size in (sizes | {self._model: own}).items() if size}
            for sizes, own in ((horizon.windows, self._learned), (horizon.guessed_windows, guess))
        )
        self._run.stage(lambda state: state.move_horizon(windows=windows, guessed_windows=guessed))
