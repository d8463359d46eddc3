"""Many cameras on a CPU, and frames that no network reads."""

import itertools
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import edgefas
from edgefas.video import judging
from tests.toy_stages import TOY
from tests.video import rig


@pytest.mark.parametrize(
    ("cores", "batch", "cameras", "sizes"),
    [(16, 1, 64, [4] * 16), (16, 1, 5, [1] * 5), (2, 1, 7, [3, 4]), (16, 64, 64, [64])],
)
def test_each_core_takes_a_batch_at_the_same_time(cores, batch, cameras, sizes, monkeypatch):
    monkeypatch.setattr(judging, "available_cores", lambda: cores)
    threads = judging.JudgingThreads(SimpleNamespace(batch=batch))
    together, seen = threading.Barrier(len(sizes), timeout=20), []

    def judge(jobs):
        together.wait()
        seen.append(len(jobs))
        return list(jobs)

    assert threads.run(judge, range(cameras)) == list(range(cameras)) and sorted(seen) == sizes
    threads.close()


def test_rounds_grow_while_they_are_quick_and_shrink_after_a_slow_one(monkeypatch):
    clock = itertools.accumulate([0, 0.01] * 4 + [0, 0.5])
    monkeypatch.setattr(judging, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(judging, "available_cores", lambda: 16)
    threads, sizes = judging.JudgingThreads(SimpleNamespace(batch=1)), []
    for _ in range(5):
        threads.run(list, [0])
        sizes.append(threads.round_size)
    assert sizes == [32, 48, 64, 64, 16]


@pytest.mark.parametrize("cores", [1, 16])
def test_cameras_that_are_judged_together_get_the_events_of_one_alone(cores, clip, monkeypatch):
    monkeypatch.setattr(judging, "available_cores", lambda: cores)
    detector = edgefas.Detector(TOY, "cpu", threads=1)
    alone = [(e.verdict, e.position, e.box) for e in rig.tracks_of(clip, detector)]
    events = rig.tracks_of(dict.fromkeys("abc", clip), detector)
    for name in "abc":
        assert [(e.verdict, e.position, e.box) for e in events if e.camera == name] == alone != []
    assert not [thread for thread in threading.enumerate() if "edgefas-judge" in thread.name]


def test_a_frame_that_no_network_reads_is_not_converted(tmp_path, detector):
    empty = rig.write_video(tmp_path / "a.mp4", [np.full((96, 128, 3), 90, np.uint8)] * 30)
    snapshots = []
    list(edgefas.Stream(empty, detector, snapshots.append))
    assert len(snapshots) == 30 and sum("pixels" in vars(s.frame) for s in snapshots) <= 4
    assert np.abs(snapshots[-1].frame.to_bgr() - 90.0).max() <= 2
