import pytest

from tests.features.access.people import ADMIN_KEY
from tests.support.service import Service


@pytest.fixture(scope="package")
def service(postgres, usual_settings):
    """A service with this folder's plugin. It has a key, so that it can have end users."""
    settings = usual_settings | {"plugins": "tests.tools.python.plugin", "api_key": ADMIN_KEY}
    with Service(database_url=postgres.migrated_database(), **settings) as running:
        yield running
        assert "the loop failed" not in running.output
