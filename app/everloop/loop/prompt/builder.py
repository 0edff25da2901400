"""Builds one round's prompt so that it fits the model's window, and a smaller one if the provider rejects it."""

import asyncio
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256

from everloop.context import budget, layout, reminders, shortening, tokens
from everloop.context.planner import Planner
from everloop.context.window import Window
from everloop.domain import offload
from everloop.domain.context import Plan
from everloop.domain.errors import ContextOverflow
from everloop.domain.file import is_link, medium
from everloop.domain.instructions import added_by
from everloop.domain.jsontext import dump
from everloop.domain.model import Model
from everloop.domain.placeholders import values_of
from everloop.domain.prompt import ModelReply, Prompt
from everloop.domain.reminder import BriefingItem, Reminder
from everloop.hooks.points import ModelBeforePoint, ModelRetryPoint
from everloop.loop.policies import session_limits
from everloop.loop.policies.limits import fail_if_user_budget_is_spent
from everloop.loop.prompt.tool_list import default_tool_definitions, may_spill, pass_turn_reminder, tool_definitions
from everloop.loop.run import LimitReached, Run
from everloop.store.database import retry_on_outage
from everloop.tools.builtin import PASS_TURN

# Planning a longer window, such as a history that was just imported, can take seconds, so it runs in a thread.
_MAX_MESSAGES_ON_EVENT_LOOP = 1000


@dataclass(frozen=True, slots=True)
class BuiltPrompt:
    """A prompt, with everything that is needed to store its round and to rebuild it later."""

    prompt: Prompt
    plan: Plan
    texts: dict[str, str]
    """The parts of the request that cannot be derived from the agent and the log, by hash."""
    estimate: int
    """The estimated number of tokens in the prompt."""
    fixed_parts: dict[str, int]
    """The size in tokens of each part that cannot be shortened, by the name that an error message uses for it."""
    input_fits: bool
    """Whether the send's input fits in the model's window."""
    window: int | None
    """The size of the model's window that the prompt was built for, if it is known."""
    reminders: list[Reminder]
    """The reminders that this prompt adds at its end."""

    @property
    def has_media(self) -> bool:
        return any(message.has_attachments for message in self.prompt.messages)


class PromptBuilder:
    """Builds the prompts of one round for one model, and learns the size of its window from the provider's errors."""

    def __init__(self, run: Run, request: ModelBeforePoint, model: Model) -> None:
        horizon = run.state.session.horizon
        self._run = run
        self._cache = run.active.window_cache
        self._request = request
        self._model_name, self._provider = model.name, model.provider
        self._output_limit = model.output_limit(request.settings)
        # The window's size may be configured, reported by the provider in an error, or guessed after an overflow.
        self._configured_window = model.window
        self._reported_window = horizon.windows.get(model.name)
        self._guessed_window = horizon.guessed_windows.get(model.name)
        self._standing_tools = run.standing_tools
        self._may_spill = may_spill(request.tools, model.window, run.agent.spec.context.spill_chars)
        # If `pass_turn` may not be listed as a tool, the model is told to write the call as text.
        self._called_in_text = (PASS_TURN.name,) if PASS_TURN.name in request.tools and not self._may_spill else ()
        if self._called_in_text:
            request.reminders.append(pass_turn_reminder(run.state.current.index))

    @property
    def _window_size(self) -> int | None:
        return min(filter(None, (self._configured_window, self._reported_window, self._guessed_window)), default=None)

    async def build(self) -> BuiltPrompt:
        """Shorten the history until it fits, folding old sends if nothing else is enough, and return the prompt."""
        run, cache, request = self._run, self._cache, self._request
        tail = layout.notice_blocks(request.inject)
        definitions = await offload.run(lambda: [tool.definition for tool in request.tools.values()])
        parts = {
            "the instructions": tokens.of_text(request.instructions or ""),
            "the tools": tokens.of_tools(definitions),
        }
        fixed_tokens = sum(parts.values())
        reserved = layout.total_tokens(tail) + tokens.of_tools([tool.definition for tool in self._standing_tools])
        reserved += shortening.GAUGE_TOKENS * run.agent.manages_context
        while True:
            if run.has_staged or not (window := cache.cached(run.state.session)):
                async with run.effect():
                    window = await retry_on_outage(partial(cache.load, run.state.session))
            parts["the input"] = layout.input_tokens(window)
            cache.withdraw_stale_reminders(window, request.entries)
            briefing = self._briefing(fixed_tokens + parts["the input"])
            new_reminders, notices = self._new_reminders(window, briefing, request.reminders)
            limits = self._prompt_limits(fixed_tokens, parts["the input"])
            planner, usable = self._new_planner(
                window, limits, reserved + layout.total_tokens(notices), parts["the input"]
            )
            is_long = len(window.messages) > _MAX_MESSAGES_ON_EVENT_LOOP
            fold_to = await asyncio.to_thread(planner.fit) if is_long else planner.fit()
            cache.adopt(planner, usable)
            if fold_to is not None:
                await self._fold(fold_to, usable)
            # If shortening hid earlier reminders, they must be repeated at the end, so the prompt is planned again.
            elif self._new_reminders(window, briefing, request.reminders)[0] == new_reminders:
                if run.agent.manages_context:
                    gauge = shortening.gauge(layout.total_tokens(planner.blocks), planner.limit)
                    new_reminders, notices = self._new_reminders(window, briefing, [*request.reminders, gauge])
                return self._assemble([*planner.blocks, *notices, *tail], parts, limits.input_fits, new_reminders)

    async def rebuild_without_media(self, rejected: BuiltPrompt) -> BuiltPrompt | None:
        """Replace linked media with labels, or all media if there are no links. Return None if there is none to drop.

        Media that the user has just sent is kept, so that the user gets the provider's error.
        """
        messages = rejected.prompt.messages
        last_reply = max((message.seq for message in messages if message.role == "assistant"), default=0)
        with_media = [message for message in messages if message.has_attachments]
        just_sent = (message for message in with_media if message.seq > last_reply and not message.is_from_tool)
        last_seq = min((message.seq - 1 for message in just_sent), default=self._cache.last_seq)
        parts = [part for message in with_media if message.seq <= last_seq for part in message.content if medium(part)]
        if not parts:
            return None
        self._cache.drop_media(last_seq, only_links=any(map(is_link, parts)))
        return await self.build()

    async def rebuild_after_overflow(self, rejected: BuiltPrompt, overflow: ContextOverflow) -> BuiltPrompt:
        """Lower the window's size and build a smaller prompt. Raise `ContextOverflow` if no smaller prompt can fit."""
        prompt_tokens = int(rejected.estimate * self._run.state.session.horizon.token_ratio)
        window = budget.window_after_overflow(self._window_size, overflow.window, prompt_tokens, self._output_limit)
        if window == overflow.window:
            self._reported_window = window
            self._save_window_sizes(guess=None)
        else:
            self._guessed_window = window
        smaller = await self.build()
        if smaller.estimate >= rejected.estimate or (overflow.window == self._window_size and not smaller.input_fits):
            name, size = max(rejected.fixed_parts.items(), key=lambda part: part[1])
            raise ContextOverflow(
                f"The prompt cannot be made to fit {self._model_name}: {name} alone, at about {size} tokens, "
                f"is the largest part. {overflow.message}"
            )
        return smaller

    async def rebuild_after_truncation(self, truncated: BuiltPrompt, prompt_tokens: int) -> BuiltPrompt | None:
        """Build a prompt within `prompt_tokens`, which is all that the provider read. Return None if none fits."""
        previous, self._reported_window = self._reported_window, prompt_tokens
        if (smaller := await self.build()).input_fits and smaller.estimate < truncated.estimate:
            return smaller
        self._reported_window = previous
        return None

    def accept(self, built: BuiltPrompt, reply: ModelReply) -> None:
        """After a reply, stage the prompt's plan and texts, and what was learned about token counts and the window."""
        self._run.stage(self._cache.take_unsaved(built.texts))
        horizon = self._run.state.session.horizon
        if not (reply.usage.estimated or built.has_media):
            ratio = budget.corrected_ratio(horizon.token_ratio, built.estimate, reply.usage.input_tokens)
            self._run.stage(lambda state: state.update_horizon(token_ratio=ratio))
        if self._reported_window and reply.usage.input_tokens > self._reported_window:
            self._reported_window = None
        self._save_window_sizes(self._guessed_window and budget.widen_guess(self._guessed_window))

    def _prompt_limits(self, fixed_tokens: int, input_tokens: int) -> budget.PromptLimits:
        policy, ratio = self._run.agent.spec.context, self._run.state.session.horizon.token_ratio
        return budget.prompt_limits(
            policy.budget, self._window_size, ratio, self._output_limit, fixed_tokens, input_tokens
        )

    def _new_planner(
        self, window: Window, limits: budget.PromptLimits, reserved: int, input_tokens: int
    ) -> tuple[Planner, int]:
        """Return a planner that starts from the current plan, and its budget in tokens."""
        policy, ratio = self._run.agent.spec.context, self._run.state.session.horizon.token_ratio
        usable, limit, free = (max(size - reserved, size // 2) for size in (limits.budget, limits.limit, limits.free))
        for_running = 0
        if policy.budget_tokens is None and (self._configured_window or self._reported_window):
            for_running = budget.running_send_allowance(self._window_size or 0, ratio, free)
        start = self._cache.starting_plan()
        return Planner(window, policy, start, usable, max(limit, input_tokens), for_running, free), usable

    def _briefing(self, taken_tokens: int) -> list[BriefingItem]:
        allowance = budget.briefing_allowance(self._run.agent.spec.context.budget, self._window_size, taken_tokens)
        return [item for briefing in self._request.briefings for item in briefing(allowance * tokens.CHARS_PER_TOKEN)]

    def _new_reminders(
        self, window: Window, briefing: list[BriefingItem], wanted: list[Reminder]
    ) -> tuple[list[Reminder], list[layout.Block]]:
        """Return the wanted reminders that the prompt does not show yet, and the blocks that would show them."""
        if not (briefing or wanted):
            return [], []
        plan = self._cache.plan
        shown = (m for m in window.messages if m.send_index != window.send_index or m.seq > plan.rounds_folded)
        earlier = reminders.already_shown(shown, plan.withdrawn)
        new = reminders.not_yet_shown([*reminders.due(briefing, earlier), *wanted], earlier)
        return new, layout.notice_blocks(reminders.as_notices(new), "reminder")

    async def _fold(self, last_seq: int, budget_tokens: int) -> None:
        run = self._run
        run.stage(self._cache.take_unsaved({}))
        # If the round could be answered without this provider, an extract now is better than a summary later.
        may_wait = run.runtime.parking.may_wait_for_summary(run.state.current) and not run.agent.spec.fallback_models
        waits_for = self._provider if may_wait else None
        async with run.effect(self._request.deadline):
            await run.runtime.compactor.fold_now(run.session_id, run.agent, budget_tokens, last_seq, waits_for)
        await run.refresh()
        self._cache.reset_after_fold()
        # The summary may have taken the last of the budget.
        await fail_if_user_budget_is_spent(run.runtime.budgets, run.state.session)
        if stop := await session_limits.enforce(
            run.runtime.committer.db, run.agent.root_limits, ModelRetryPoint(run.context)
        ):
            raise LimitReached(stop.reason)

    def _assemble(
        self, blocks: list[layout.Block], parts: dict[str, int], input_fits: bool, new_reminders: list[Reminder]
    ) -> BuiltPrompt:
        run, request = self._run, self._request
        tools = tool_definitions(request.tools, self._standing_tools, blocks, self._may_spill)
        added = added_by(run.state.session, run.state.current)
        values = values_of(run.agent.spec, run.state.session)
        # A round stores only the parts that differ from what can be derived again from the agent and the send.
        # A session's instructions and metadata can change later, so what they put in the prompt is always stored.
        derivable = {
            "added_instructions": None,
            "session_values": {},
            "instructions": run.agent.instructions_for(run.state.current, added, values),
            "tools": default_tool_definitions(
                run.agent.tools_for(run.state.current), run.runtime.toolbox.standing_tools(run.state.session), blocks
            ),
            "settings": run.agent.spec.model_settings,
            "tail": [],
            "reminders": [],
            "output_schema": None,
        }
        if run.state.current.options.client_tools:
            # A client may declare other tools when it answers a call.
            derivable["tools"] = None
        used = {
            "added_instructions": added,
            "session_values": values,
            "instructions": request.instructions,
            "tools": tools,
            "settings": request.settings,
            "tail": [injection for injection in request.inject if injection.kept],
            "reminders": reminders.as_notices(new_reminders),
            "output_schema": request.output_schema,
        }
        texts = {source: dump(value) for source, value in used.items() if value != derivable[source]}
        hashes = {source: sha256(text.encode()).hexdigest()[:24] for source, text in texts.items()}
        prompt = Prompt(
            request.instructions, layout.messages(blocks), tools, request.output_schema, self._called_in_text
        )
        return BuiltPrompt(
            prompt=prompt,
            plan=replace(self._cache.plan, texts=hashes),
            texts={hashes[source]: text for source, text in texts.items()},
            estimate=layout.total_tokens(blocks) + parts["the instructions"] + tokens.of_tools(tools),
            fixed_parts=parts,
            input_fits=input_fits,
            window=self._window_size,
            reminders=new_reminders,
        )

    def _save_window_sizes(self, guess: int | None) -> None:
        horizon = self._run.state.session.horizon
        windows, guessed = (
            {model: size for model, size in (sizes | {self._model_name: latest}).items() if size}
            for sizes, latest in ((horizon.windows, self._reported_window), (horizon.guessed_windows, guess))
        )
        self._run.stage(lambda state: state.update_horizon(windows=windows, guessed_windows=guessed))
