"""Runs the doctor's checks in turn, and prints the outcome of each."""

from collections import Counter

from tenacity import Retrying, retry_if_exception, stop_after_attempt

from everloop.cli.doctor.checks import CHECKS, TRIES, Check
from everloop.cli.doctor.conversation import Conversation, Failed, NotSupported, SendError
from everloop.cli.doctor.service import Target, temporary_service
from everloop.cli.errors import CommandError
from everloop.cli.screen import Screen, Style, one_line
from everloop.settings import DEMO_MODEL
from everloop_client import Everloop
from everloop_client.types import UsageGroup

_STYLES: dict[str, Style] = {"ok": "green", "failed": "red", "not supported": "yellow", "skipped": "dim"}
# After one of these errors, every later check would fail in the same way.
_FATAL_CODES = ("auth", "quota", "connection")
_NO_PROVIDER = (
    "No provider is set up, so there is only the demo model. "
    "Set OPENAI_API_KEY or ANTHROPIC_API_KEY, or pass --model ollama/NAME."
)


def run_doctor(model: str | None, screen: Screen) -> bool:
    """Run every check against a model and print the report. Return True if no check failed."""
    with temporary_service(model) as (client, target):
        if target.provider == DEMO_MODEL:
            raise CommandError(target.warning or _NO_PROVIDER)
        screen.line(f"Trying {target.name} on the provider {target.provider}.", "bold")
        outcomes = _run_checks(client, target, screen)
        screen.line()
        screen.line(", ".join(f"{outcomes[name]} {name}" for name in _STYLES if outcomes[name]) + ".", "bold")
        screen.line(_describe_usage(client.list_usage().all()))
    return not outcomes["failed"]


def _run_checks(client: Everloop, target: Target, screen: Screen) -> Counter[str]:
    """Print a line for each check, and return how many checks had each outcome."""
    outcomes: Counter[str] = Counter()
    skip_the_rest = False
    startup_warning = target.warning
    for number, (name, check) in enumerate(CHECKS.items()):
        chat = Conversation(client)
        screen.write(f"  {name:<19}")
        try:
            outcome, detail = ("skipped", "") if skip_the_rest else ("ok", _with_retries(check, chat, target))
        except NotSupported as reason:
            outcome, detail = "not supported", str(reason)
        except Failed as failure:
            outcome, detail = "failed", str(failure)
            skip_the_rest = isinstance(failure, SendError) and (number == 0 or failure.code in _FATAL_CODES)
            # After a fatal error, the start-up warning would only repeat that error.
            if startup_warning and isinstance(failure, SendError) and failure.code not in _FATAL_CODES:
                chat.warnings.append(startup_warning)
                startup_warning = None
        outcomes[outcome] += 1
        screen.write(f"{outcome:<15}{one_line(detail, 1000)}".rstrip(), _STYLES[outcome])
        screen.end_line()
        for warning in dict.fromkeys(chat.warnings):
            screen.line(f"{'':<36}Warning: {one_line(warning, 1000)}", "yellow")
    return outcomes


def _with_retries(check: Check, chat: Conversation, target: Target) -> str:
    """Run a check, and repeat it after a wrong answer.

    A failed send is not repeated, because the service has already retried it.
    """
    retrying = Retrying(
        retry=retry_if_exception(lambda error: isinstance(error, Failed) and not isinstance(error, SendError)),
        stop=stop_after_attempt(TRIES.get(check, 1)),
        reraise=True,
    )
    detail = retrying(check, chat, target)
    tries = retrying.statistics["attempt_number"]
    return f"{detail}, on try {tries}" if tries > 1 else detail


def _describe_usage(groups: list[UsageGroup]) -> str:
    tokens = {
        "input": sum(group["input_tokens"] for group in groups),
        "cached": sum(group["cached_tokens"] for group in groups),
        "output": sum(group["output_tokens"] for group in groups),
    }
    costs = [group["cost"] for group in groups if group["cost"] is not None]
    used = f"Used {tokens['input']:,} input tokens ({tokens['cached']:,} cached) and {tokens['output']:,} output tokens"
    if costs:
        return f"{used}, for ${sum(costs):.4f}."
    return f"{used}. The model has no known price." if tokens["input"] else f"{used}."
