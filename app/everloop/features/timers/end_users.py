"""The limits on the timers that an end user sets. A timer goes on after its token has expired, so they are tight."""

from everloop.domain.caller import Caller
from everloop.domain.content import text_of
from everloop.domain.errors import Conflict, Invalid
from everloop.domain.jsontext import Json
from everloop.domain.send import Options
from everloop.domain.timer import SHORTEST_UNTRUSTED_INTERVAL_SECONDS
from everloop.features.timers import queries
from everloop.features.timers.schemas import NewTimer
from everloop.services.quotas import limit_user_rate
from everloop.services.sends import SendService, agents_of_token
from everloop.services.session_writer import LockedSession

MAX_TIMERS = 20
MAX_INPUT_CHARS = 4000


def checked_options(caller: Caller, body: NewTimer, content: list[Json]) -> Options:
    """Raise if the caller may not set this timer. Return the options that keep its sends within the caller's reach."""
    if not caller.user:
        return Options(unattended=body.unattended)
    if body.unattended:
        caller.require_operator("set a timer's unattended")
    if body.public:
        caller.require_operator("set a timer's public")
    if body.new_session and caller.user.session_id:
        caller.require_operator("open a session that their token does not name")
    if body.is_too_frequent_for_untrusted:
        raise Invalid(("every_seconds", f"an end user's timer needs at least {SHORTEST_UNTRUSTED_INTERVAL_SECONDS}"))
    if any(part["type"] != "text" for part in content) or len(text_of(content)) > MAX_INPUT_CHARS:
        raise Invalid(("input", f"an end user's timer takes only text, of at most {MAX_INPUT_CHARS:,} characters"))
    return Options(agents=agents_of_token(caller))


async def admit(caller: Caller, locked: LockedSession, sends: SendService, adds_timer: bool) -> None:
    """Raise if an end user may not write a timer now. One with no delay is as good as a send, so it counts as one."""
    assert caller.user
    await sends.check_queue(locked)
    await limit_user_rate(
        locked.tx, caller, (await locked.writer.tenants.spec(caller.tenant_id, locked.tx)).limits, "sends"
    )
    if (
        adds_timer
        and await queries.lock_and_count_set_by_user(locked.tx, caller.tenant_id, caller.user.id) >= MAX_TIMERS
    ):
        raise Conflict("too_many_timers", f"A user may have {MAX_TIMERS} timers of their own. Delete one first.")
