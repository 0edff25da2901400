"""The `current_time` tool, which is part of the `timers` set."""

from everloop.domain.call import Result
from everloop.domain.clock import now
from everloop.domain.timezones import local_time
from everloop.tools.builtin import object_schema
from everloop.tools.tool import Invocation, Tool


async def _current_time(call: Invocation) -> Result:
    if not (timezone := call.session.timezone):
        return Result(f"{now():%Y-%m-%dT%H:%M:%SZ (%A)}")
    local = local_time(now(), timezone)
    return Result(f"{local.isoformat(timespec='seconds')} ({local:%A}, {timezone})")


CURRENT_TIME = Tool(
    "current_time", "The date and time now, in the user's time zone.", object_schema(), _current_time, read_only=True
)
