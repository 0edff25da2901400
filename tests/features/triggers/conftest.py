import pytest

from tests.features.access.conftest import guarded  # noqa: F401
from tests.features.access.people import Tenant


@pytest.fixture
def tenant(guarded):  # noqa: F811
    (tenant := Tenant(guarded)).agent()
    return tenant
