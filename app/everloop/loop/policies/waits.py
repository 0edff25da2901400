"""A hook that tells the model the time after a long wait, such as one for an approval."""

from everloop.context import dates
from everloop.domain.clock import now
from everloop.hooks.points import ModelBeforePoint


async def tell_time_after_wait(point: ModelBeforePoint) -> None:
    """Say when the last round's results came, if that was long after its calls. Later prompts keep the reminder."""
    context = point.context
    if not context.send.rounds or now() - context.send.created_at < dates.LONG_WAIT:
        return
    if text := dates.after_wait(await context.log(), context.session.timezone):
        point.remind("time", text)
