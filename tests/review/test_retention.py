"""Entries expire by the time that passes, whatever the wall clock says."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from edgefas.review import retention
from edgefas.review.store import ReviewStore, StoredPicture, UncertainTrack
from tests.review.test_reviews import add, ids

DAY = 86_400
STORED = Path(__file__).parents[1] / "stored"


class Clocks(SimpleNamespace):
    def time(self):
        return self.wall

    def monotonic(self):
        return self.steady

    def run(self, days, *stores):
        for _ in range(days * 24):
            self.wall, self.steady = self.wall + 3600, self.steady + 3600
            for store in stores:
                store.expire()


@pytest.fixture
def clocks(monkeypatch):
    monkeypatch.setattr(retention, "time", clocks := Clocks(wall=1.8e9, steady=0.0))
    return clocks


def test_old_entries_go_and_the_limit_is_remembered(tmp_path, clocks):
    store = ReviewStore.create(tmp_path, days=2.5)
    store.label(old := add(store), "live")
    clocks.run(2, store, ReviewStore.create(tmp_path))  # Two servers do not double the pace.
    young = add(store)
    assert ids(store) == [old, young]
    clocks.steady = 0  # a reboot
    clocks.run(1, ReviewStore.create(tmp_path))
    assert ids(store) == [young]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("days", [365, -365, 20_000])
def test_a_clock_that_jumps_deletes_nothing_and_keeps_nothing_for_ever(
    tmp_path, clocks, caplog, days, restarts
):
    store = ReviewStore.create(tmp_path, days=1.5)
    store.label(entry := add(store), "live")
    clocks.wall += days * DAY
    store = ReviewStore.create(tmp_path) if restarts else store
    clocks.run(1, store)
    assert ids(store) == [entry] and f"moved by {days:+} days" in caplog.text
    clocks.run(1, store)
    assert ids(store) == []


def test_nights_with_the_machine_off_count(tmp_path, clocks):
    entry = add(ReviewStore.create(tmp_path))
    for night in range(1, 32):
        clocks.wall += DAY
        (store := ReviewStore.create(tmp_path)).expire()
        assert ids(store) == ([entry] if night <= 30 else [])


def test_an_entry_stamped_1970_is_kept(tmp_path):
    store = ReviewStore.create(tmp_path)
    entry = store.add(
        UncertainTrack(12, "door", 1, "unfamiliar", "live", 0.6), [StoredPicture(b"", (1, 2, 3, 4))]
    )
    ReviewStore.create(tmp_path).expire()
    assert ids(store) == [entry]


@pytest.mark.parametrize("name", ["reviews-1", "reviews-2"])
def test_a_stored_file_opens_whole_ten_years_on(tmp_path, clocks, name):
    clocks.wall += 3650 * DAY
    store = ReviewStore.create(shutil.copytree(STORED / name, tmp_path / name))
    store.expire()
    entries = store.entries(False, 9) + store.entries(True, 9)
    assert [(e.time, e.label, e.pictures) for e in entries] == [
        (1798848000, None, [1]),
        (1798848000, "wax", [2]),
    ]
    assert store.summary().days == 90 and add(store) == 3
