"""A plugin that makes a trigger take every copy of a delivery for a new one."""

from everloop.features.triggers import queries


async def add_receipt(*_):
    return True


queries.add_receipt = add_receipt
