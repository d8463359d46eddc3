import contextlib

import pytest

from tests.video import rig


@pytest.fixture
def stopping():
    """Whatever is passed through it is stopped after the test, last first."""
    with contextlib.ExitStack() as stack:

        def keep(thing):
            stack.callback(thing.stop)
            return thing

        yield keep


@pytest.fixture
def rtsp(stopping, tmp_path):
    return f"rtsp://127.0.0.1:{stopping(rig.Server('mediamtx', tmp_path)).port}"


@pytest.fixture(scope="session")
def clip(tmp_path_factory, portrait):
    return rig.write_video(tmp_path_factory.mktemp("clip") / "clip.mp4", rig.swaying(portrait, 60))
