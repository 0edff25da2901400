"""The service with a hook at every point of the loop. A session's metadata says what they do."""

import asyncio

from app import cli, main
from app.domain.call import Result
from app.domain.content import text_of, text_parts
from app.domain.prompt import Injection
from app.hooks import points
from app.loop.guards import standard_hooks


async def hook(point):
    print(f"hook {point.turn.session.public_id} {point.name}", flush=True)
    match point.turn.session.metadata.get(point.name):
        case "stop":
            return points.Stop()
        case "skip":
            return points.Skip(Result("skipped"))
        case "respond":
            return points.Respond("From the hook.")
        case "raise":
            raise RuntimeError("the hook broke")
        case "hang":
            await asyncio.Event().wait()
        case "inject":
            point.inject.append(Injection("weather", "It rains."))
        case "redact":
            point.content = text_parts(text_of(point.content).replace("secret", "******"))
        case "double":
            point.arguments["n"] *= 2
            point.ask_approval = True
        case "retry":
            point.retry = True
        case "feedback" if point.turn.send.rounds == 1:
            point.feedback = "Check your work."
    return None


def with_ours(db):
    hooks = standard_hooks(db)
    for kind in (*points.Point.__subclasses__(), points.ToolError):
        hooks = hooks.plus(kind, hook)
    return hooks


if __name__ == "__main__":
    main.standard_hooks = with_ours
    cli.main()
