"""A plugin that kills the process at a delivery's commit. The delivery's id says whether `before` or `after` it."""

import os
import signal
from functools import partial

from everloop.features.triggers import queries

real_add_delivery = queries.add_delivery
kill = partial(os.kill, os.getpid(), signal.SIGKILL)


async def add_delivery(tx, trigger_id, delivery, session_id):
    await real_add_delivery(tx, trigger_id, delivery, session_id)
    if delivery.sender_id == "before":
        kill()
    tx.after_commit.insert(0, kill)


queries.add_delivery = add_delivery
