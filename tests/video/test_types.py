"""A type checker knows the type of everything that a Stream takes and gives."""

from typing import Any, get_args, get_type_hints

import pytest

import edgefas
from edgefas.video.events import CameraEvent, CameraStatus, TrackEvent
from edgefas.video.stream import Snapshot
from edgefas.video.tracking.state import Sighting


def holds_any(hint):
    parts = hint if isinstance(hint, list) else get_args(hint)  # A Callable's arguments are a list.
    return hint is Any or any(map(holds_any, parts))


@pytest.mark.parametrize(
    "public",
    [
        edgefas.Stream.__init__,
        edgefas.Stream.__iter__,
        TrackEvent,
        CameraEvent,
        CameraStatus,
        Snapshot,
        Sighting,
    ],
)
def test_no_public_type_is_any(public):
    hints = get_type_hints(public)
    assert hints and [name for name, hint in hints.items() if holds_any(hint)] == []
