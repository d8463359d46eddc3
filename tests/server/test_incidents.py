"""The list of attacks and outages, and its file."""

import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from edgefas.results import Verdict
from edgefas.review.store import ReviewStore
from edgefas.server import incidents as module
from edgefas.server.incident_file import MAX_OF_A_KIND, Incident, IncidentFile, default_path
from edgefas.server.incidents import Incidents
from edgefas.video.events import CameraEvent, TrackEvent
from edgefas.video.stream import FILE_ENDED
from tests.review.test_reviews import add


def track(number, verdict=Verdict.SPOOF, camera="door", event="verdict"):
    scores = 0.1, -9, "print", 1
    return TrackEvent(event, camera, number, verdict, None, *scores, (0, 0, 9, 9), 100, 0, None)


def run(path, *events, cameras=("door", "yard")):
    """One run of a server, which reads the file only after the events."""
    incidents = Incidents(cameras, IncidentFile(path))
    for event in events:
        incidents.on_event(event)
    incidents.sync()
    return incidents


def lines(incidents):
    return [(i.kind, i.camera, i.time, i.until, i.reason, i.count) for i in incidents.newest(999)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new" / "incidents.sqlite3"


def test_ordinary_events_make_no_incident_and_no_file(path):
    events = CameraEvent("online", "door", None, 1), track(1, Verdict.LIVE)
    assert lines(run(path, *events, CameraEvent("offline", "door", FILE_ENDED, 2))) == []
    assert not path.parent.exists()


def test_repeats_are_counted_and_survive_a_restart(path):
    alert = CameraEvent("alert", "yard", "unfamiliar", 101)
    first = run(path, track(1), track(1, Verdict.UNCERTAIN), track(1), track(2), alert)
    first.on_event(track(3))
    first.sync()
    expected = [
        ("alert", "yard", 101, None, "unfamiliar", 1),
        ("attack", "door", 100, None, None, 3),
    ]
    assert lines(first) == lines(run(path)) == expected
    assert lines(run(path, cameras=["yard"])) == expected[:1]
    assert path.stat().st_mode & 0o777 == 0o600


def test_an_outage_is_one_line_and_stays_on_top_until_the_camera_is_back(path):
    run(path, CameraEvent("offline", "yard", "timed out", 10), track(1))
    outage, attack = lines(run(path, CameraEvent("offline", "yard", "refused", 200)))
    assert outage == ("outage", "yard", 10, None, "refused", 1)
    run(path, CameraEvent("online", "yard", None, 300))
    assert lines(run(path)) == [attack, ("outage", "yard", 10, 300, "refused", 1)]


def test_a_flood_pushes_out_only_its_own_kind_at_its_own_camera(path, monkeypatch):
    monkeypatch.setattr(module, "REPEAT_SECONDS", 0)
    incidents = run(path, track(1, camera="yard"), CameraEvent("offline", "door", "refused", 1))
    for number in range(MAX_OF_A_KIND + 20):
        incidents.on_event(track(number))
        if number % 100 == 19:
            incidents.sync()
    stored = IncidentFile(path).read(["door", "yard"])
    assert set(stored) == set(incidents.newest(999))
    assert [each.track for each in stored] == [1, None, *range(20, MAX_OF_A_KIND + 20)]


def change(path, statement):
    run(path, track(1))
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(b"not a database" * 99), "not a database"),
        (lambda path: change(path, "UPDATE incidents SET time = 'noon'"), "damaged"),
        (lambda path: change(path, "PRAGMA user_version=2"), "Upgrade edgefas"),
        (lambda path: change(path, "PRAGMA application_id=7"), "not an edgefas incident list"),
    ],
)
def test_a_bad_file_is_left_alone_and_the_list_is_saved_once_it_is_gone(tmp_path, spoil, cause):
    spoil(path := tmp_path / "list")
    before = path.read_bytes()
    incidents = run(path, track(7))
    assert cause in incidents.fault and path.read_bytes() == before
    path.unlink()
    incidents.sync(is_last=True)
    assert incidents.fault is None and [each.track for each in run(path).newest(9)] == [7]


def test_a_place_that_cannot_be_written_loses_nothing_from_the_list(path):
    path.parent.touch()
    incidents = run(path, track(1))
    assert "Cannot write" in incidents.fault and len(lines(incidents)) == 1


def test_the_default_place(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert default_path(None) == tmp_path / "edgefas" / "incidents.sqlite3"
    assert default_path(Path("reviews")) == Path("reviews/incidents.sqlite3")


def test_an_attack_never_gets_the_face_of_another_run_or_camera(tmp_path):
    store, now = ReviewStore.create(tmp_path), time.time()
    add(store, reason="unfamiliar")
    add(store, reason="spoof")
    asked = [("door", 1, now), ("yard", 1, now), ("door", 1, now - 99), ("door", 1, now + 99)]
    assert store.spoof_pictures(asked, 60) == [2, None, None, None]


def test_version_1_opens_whole(tmp_path):
    stored = shutil.copy(Path(__file__).parents[1] / "stored" / "incidents-1.sqlite3", tmp_path)
    assert run(Path(stored)).newest(9) == [
        Incident("d", "outage", "yard", 1798848300, None, "timed out", None, 1),
        Incident("c", "alert", "door", 1798848200, None, "unfamiliar", None, 2),
        Incident("b", "outage", "door", 1798848100, 1798848160, "the stream ended", None, 1),
        Incident("a", "attack", "door", 1798848000, None, None, 7, 3),
    ]
