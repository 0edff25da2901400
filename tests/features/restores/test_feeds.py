"""A user's stream in a database that was restored from a dump."""

import pytest

from tests.inbox.feeds import Feed, stored
from tests.support.model import unique
from tests.support.postgres import sql

pytestmark = pytest.mark.slow


def test_a_cursor_goes_on_after_a_restore_by_a_role_that_is_no_superuser(launch, postgres, dump):
    feed = Feed((first := launch()).api)
    (session := feed.session()).send("Before the dump.")
    before = feed.events()
    role, name = unique("role"), unique("hosted")
    sql(postgres.url, f"CREATE ROLE {role} LOGIN")
    sql(postgres.url, f"CREATE DATABASE {name} OWNER {role}")
    url = postgres.url.replace("/postgres?", f"/{name}?").replace("postgres@", f"{role}@")
    dump()(url, "--no-owner", "--no-privileges", "--single-transaction")
    first.kill()

    feed, session = Feed((second := launch(database_url=url)).api, feed.user), session.through(second)
    assert feed.events() == before
    session.send("After the restore.")
    assert stored(feed.events(before[-1].id), session) == stored(session.events("/sends/2/events"), session)
    assert session.get()["unread"] == 2
