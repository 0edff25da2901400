import pytest

from tests.tools.echo import running_echo


@pytest.fixture
def echo():
    with running_echo() as echo:
        yield echo
