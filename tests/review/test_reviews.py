import os
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest

import edgefas
from edgefas.bundle import Bundle
from edgefas.data.media import read_sample
from edgefas.data.sources import load_samples
from edgefas.review.collector import Collector
from edgefas.review.store import (
    STORE_FILE,
    LabelChangedError,
    ReviewStore,
    StoredPicture,
    UncertainTrack,
)
from edgefas.video.config import Site
from edgefas.video.service import Service
from tests.toy_stages import TOY, with_limits
from tests.video import rig


def add(store, jpeg=b"pixels", box=(1, 2, 3, 4), reason="unfamiliar", camera="door"):
    uncertain_track = UncertainTrack(time.time(), camera, 1, reason, "live", 0.6)
    return store.add(uncertain_track, [StoredPicture(jpeg, box)])


def ids(store):
    return sorted(entry.id for labelled in (False, True) for entry in store.entries(labelled, 999))


def collect(folder, video, detector):
    store = ReviewStore.create(folder)
    collector = Collector(store)
    service = Service(Site(cameras={}), edgefas.Stream(video, detector), {}, [collector])
    service.outboxes.append(collector.outbox)
    service.run()
    return store


@pytest.mark.parametrize("frames", [30, 240], ids=["it ends", "it stays"])
@pytest.mark.slow
def test_an_uncertain_track_is_one_entry_that_reads_back_as_it_was_seen(
    tmp_path, portrait, doubter, frames
):
    wide = (
        np.pad(f, ((90, 110), (300, 20), (0, 0)), "edge") for f in rig.swaying(portrait, frames)
    )
    video = rig.write_video(tmp_path / "a.mp4", wide)
    detector = edgefas.Detector(doubter, "cpu")
    store = collect(tmp_path / "reviews", video, detector)
    (entry,) = store.entries(False, 9)
    assert (entry.camera, entry.reason, entry.nearest) == ("a.mp4", "unfamiliar", "live")
    assert 4 <= len(entry.pictures) <= 5

    store.label(entry.id, "live")
    samples = load_samples(tmp_path / "reviews")
    assert {(sample.label, sample.subject) for sample in samples} == {("live", samples[0].subject)}
    (face,) = detector.predict(read_sample(samples[0]), [samples[0].box])
    assert face.live_probability == pytest.approx(entry.live_probability, abs=0.02)


def test_a_live_track_is_not_stored(tmp_path, clip, detector):
    store = collect(tmp_path, clip, detector)
    assert ids(store) == [] and store.summary().spoofs == 0


def test_a_spoof_is_one_entry_apart_from_the_uncertain(tmp_path, clip):
    with_limits(Bundle.load(TOY), max_distance=1e6, live_logit=99, spoof_logit=99).save(
        accuser := tmp_path / "accuser.edgefas"
    )
    store = collect(tmp_path / "reviews", clip, edgefas.Detector(accuser, "cpu"))
    (entry,) = store.entries(False, 9, spoofs=True)
    assert (entry.reason, len(entry.pictures)) == ("spoof", 5)
    assert (ids(store), store.summary().waiting, store.summary().spoofs) == ([], 0, 1)


def test_spoofs_push_out_only_spoofs(tmp_path, monkeypatch):
    def spoofs():
        return [entry.id for entry in store.entries(False, 9, spoofs=True)]

    store, jpeg = ReviewStore.create(tmp_path, megabytes=1), bytes(300_000)
    people = [add(store, jpeg), add(store, jpeg)]
    flood = [add(store, jpeg, reason="spoof") for _ in range(4)]
    assert (ids(store), spoofs()) == (people, flood[-1:])
    people.append(add(store, jpeg))
    add(store, jpeg, reason="spoof")
    assert (ids(store), spoofs(), store.summary().is_full) == (people, [], False)

    monkeypatch.setattr("edgefas.review.store.MAX_WAITING_SPOOFS", 2)
    other = add(store, reason="spoof", camera="gate")
    flood = [add(store, reason="spoof") for _ in range(4)]
    assert spoofs() == [flood[3], flood[2], other]


def test_a_label_is_set_only_over_the_expected_one(tmp_path):
    store = ReviewStore.create(tmp_path)
    entry = add(store)
    assert store.label(entry, "replay", expected=None)
    for word, expected in (("live", None), ("replay", None), (None, "live")):
        with pytest.raises(LabelChangedError, match="as replay"):
            store.label(entry, word, expected)
    assert store.label(entry, None, "replay") and store.labels([entry, 99]) == {entry: None}


def test_only_the_owner_reads_it_and_what_is_deleted_is_gone(tmp_path):
    mask = os.umask(0)
    try:
        store = ReviewStore.create(tmp_path / "reviews")
    finally:
        os.umask(mask)
    first, second = add(store, b"first face" * 999), add(store, b"other face" * 999)
    (file,) = (tmp_path / "reviews").iterdir()
    assert (file.parent.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)
    assert store.delete(second) and not store.delete(second)
    assert b"other face" not in file.read_bytes() and b"first face" in file.read_bytes()
    assert add(store) not in (first, second)  # A late label must not land on another face.


def test_the_cap_pushes_out_the_oldest_but_never_a_label(tmp_path):
    store, jpeg = ReviewStore.create(tmp_path, megabytes=1), bytes(300_000)
    store.label(add(store, jpeg), "print")
    added = [add(store, jpeg) for _ in range(6)]
    assert ids(store) == [1, *added[-2:]] and (tmp_path / STORE_FILE).stat().st_size <= 1e6

    store.label(added[-1], "live")
    with pytest.raises(edgefas.InputError, match="labelled entries fill"):
        add(store, jpeg * 2)
    assert ids(store) == [1, *added[-2:]] and store.summary().is_full


@pytest.mark.parametrize("label", ["", "1", "real", "Live", "x" * 41, "a\x1b[2J"])
def test_labels_that_mislead_are_refused(tmp_path, label):
    store = ReviewStore.create(tmp_path)
    with pytest.raises(edgefas.InputError):
        store.label(add(store), label)


@pytest.mark.parametrize(
    ("change", "cause"),
    [("PRAGMA user_version=99", "Upgrade edgefas"), ("PRAGMA application_id=1", "not an edgefas")],
)
def test_a_newer_or_foreign_store_is_left_alone(tmp_path, change, cause):
    ReviewStore.create(tmp_path)
    with closing(sqlite3.connect(tmp_path / STORE_FILE)) as database:
        database.execute(change)
    before = (tmp_path / STORE_FILE).read_bytes()
    with pytest.raises(edgefas.InputError, match=cause):
        ReviewStore.create(tmp_path, days=1)
    assert (tmp_path / STORE_FILE).read_bytes() == before


def test_bad_requests_and_a_lost_store(serve, tmp_path):
    add(ReviewStore.create(tmp_path))
    (tmp_path / STORE_FILE).chmod(0o644)
    server, json = serve("--review", tmp_path), {"Content-Type": "application/json"}
    assert (tmp_path / STORE_FILE).stat().st_mode & 0o777 == 0o600

    def label(body, headers=json):
        return server.http.put("/v1/reviews/1/label", content=body, headers=headers).status_code

    for body in (b'{"label":NaN}', b'{"\\ud800":1}', b'{"label":"\\ud800a"}', b"\xfc", b"[" * 9000):
        assert {label(body), label(body, {})} <= {400, 422}
    (tmp_path / STORE_FILE).unlink()
    assert label(b'{"label":"live"}') == 503 and STORE_FILE in server.status()["review_fault"]


def test_an_acknowledged_label_survives_kill_9(serve, tmp_path):
    store = ReviewStore.create(tmp_path)
    entries, server = [add(store) for _ in range(20)], serve("--review", tmp_path)
    for entry in entries:
        answer = server.http.put(f"/v1/reviews/{entry}/label", json={"label": f"Kind {entry}"})
        assert answer.status_code == 204
    server.stop()
    after = serve("--review", tmp_path).http.get("/v1/reviews", params={"labelled": True}).json()
    assert {e["id"]: e["label"] for e in after} == {entry: f"kind {entry}" for entry in entries}
