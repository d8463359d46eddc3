import pytest

from tests.server.running import Running


@pytest.fixture(scope="module")
def plain():
    running = Running()
    yield running
    running.stop()
