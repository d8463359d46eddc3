import pytest

from edgefas.bundle import Bundle
from tests.server.running import Running


@pytest.fixture(scope="module")
def plain():
    running = Running()
    yield running
    running.stop()


@pytest.fixture
def doubter(tmp_path):
    """A bundle that finds every face unfamiliar."""
    bundle, path = Bundle.load(), tmp_path / "doubter.edgefas"
    strict = [t.model_copy(update={"max_distance": 1}) for t in bundle.description.thresholds]
    bundle.changed(thresholds=strict).save(path)
    return path
