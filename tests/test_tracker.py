import json
import re
import runpy
import subprocess
import sys
import tracemalloc
import weakref
from dataclasses import FrozenInstanceError
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgefas
from edgefas.pipeline.frames import as_frame
from edgefas.video.events import as_record
from edgefas.video.tracking import pictures
from edgefas.video.tracking.tracker import CameraTracker
from edgefas.video.zones import as_zone
from tests.scripted import Scripted, frame, number_of, visit
from tests.video import rig

KIOSK = Path(__file__).parents[1] / "examples/kiosk.py"


def play(frames, rate=30, tracker=None, **options):
    tracker = tracker or edgefas.Tracker(Scripted())
    return [tracker.update(image, number / rate, **options) for number, image in enumerate(frames)]


def live_frames(played):
    return [number for number, tracks in enumerate(played) if any(t.is_live for t in tracks)]


def test_it_gives_the_verdicts_that_a_stream_gives(clip, detector):
    streamed, tracker, tracked = [], edgefas.Tracker(detector), []

    def compare(snapshot):
        streamed.append([(t.track, t.verdict, t.reason) for t in snapshot.tracks])
        tracks = tracker.update(snapshot.frame, snapshot.position)
        tracked.append([(t.id, t.verdict, t.reason) for t in tracks])

    end = [event for event in edgefas.Stream(clip, detector, compare) if event.event == "end"]
    assert tracked[1:] == streamed[1:] and tracked[-1] == [(1, "live", None)]
    assert [event.outcome for event in end] == [t.outcome for t in tracker.finish()] == ["live"]


def test_a_stream_cuts_no_pictures(clip, detector, monkeypatch):
    monkeypatch.delattr(pictures, "align_face")
    assert "live" in [event.verdict for event in rig.tracks_of(clip, detector)]


@pytest.mark.parametrize(
    ("script", "outcome"),
    [
        ("L" * 30, "live"),
        ("L" * 30 + "?" * 30, "live"),
        ("S" * 30, "spoof"),
        ("L" * 30 + "S" * 30, "spoof"),
        ("S" * 10 + "L" * 90, "spoof"),
        ("?" * 30, "uncertain"),
        ("M" * 30, "uncertain"),
    ],
)
def test_an_end_says_how_the_visit_came_out_and_is_never_live(script, outcome):
    frames, inner, events = visit(script + " " * 40), CameraTracker("", Scripted()), []
    tracker, ended = edgefas.Tracker(Scripted()), []
    for number, image in enumerate(frames):
        inner.update(as_frame(image), number / 30)
        events += inner.changes(number / 30, 0)
        tracker.update(image, number / 30)
        ended += tracker.ended
    *earlier, last = map(as_record, events)
    assert (last["event"], last["verdict"], last["valid_until"]) == ("end", "uncertain", None)
    assert last["outcome"] == outcome and {record["outcome"] for record in earlier} == {None}
    assert [(t.outcome, t.reason, t.is_live) for t in ended] == [(outcome, "ended", False)]


def test_a_zone_hides_a_face_from_the_tracker():
    tracker = CameraTracker("", Scripted(), as_zone({"left": 0.5}))
    assert [face.box[0] for face in tracker.update(as_frame(frame("2", 0)), 0)] == [160]


def test_a_track_is_a_snapshot_whose_picture_stays_in_memory():
    tracker = edgefas.Tracker(Scripted())
    played = play(visit("L" * 30 + "S" * 30), tracker=tracker)
    (early,), (live,), (late,) = played[3], played[29], played[-1]
    assert [t.verdict for t in (early, live, late)] == ["uncertain", "live", "spoof"]
    assert early.best_picture is None and late.best_picture is None
    assert live.best_picture.shape == (112, 112, 3) and live.time < live.valid_until <= 2
    assert not np.shares_memory(live.best_picture, played[28][0].best_picture)
    assert "picture" not in repr(live) + json.dumps(live.to_dict(), allow_nan=False)
    with pytest.raises(FrozenInstanceError):
        live.verdict = "spoof"
    with pytest.raises(edgefas.Error, match="is_live"):
        bool(live)


def test_it_keeps_no_reference_to_a_frame():
    tracker, frames = edgefas.Tracker(Scripted()), visit("L" * 20)
    (track,) = play(frames, tracker=tracker)[-1]
    references = list(map(weakref.ref, frames))
    del frames
    assert track.is_live and all(reference() is None for reference in references)


RUNS = st.tuples(st.sampled_from("LLLS?M "), st.sampled_from([1, 2, 12, 25]), st.integers(0, 1))


@given(st.lists(RUNS, max_size=9), st.sampled_from([3, 15, 30]))
def test_a_live_track_has_a_live_and_confirmed_picture_of_the_person_in_view(runs, rate):
    script = [(kind, person) for kind, count, person in runs for _ in range(count)]
    frames = [frame(kind, number, person) for number, (kind, person) in enumerate(script)]
    detector = Scripted()
    for number, tracks in enumerate(play(frames, rate, edgefas.Tracker(detector))):
        for track in tracks:
            assert track.best_picture is not None or not track.is_live
            if track.best_picture is not None:
                taken = number_of(track.best_picture)
                assert taken in detector.confirmed and script[taken][0] in "L "
                assert script[taken] == ("L", script[number][1])


@pytest.mark.parametrize("rate", [3, 10, 30])
@pytest.mark.parametrize("swap", range(20, 25))
def test_another_face_in_the_same_box_has_to_earn_live_again(swap, rate):
    played = play(visit("L" * swap) + visit("L" * 30, person=1, start=swap), rate)
    live = live_frames(played)
    assert swap - 1 in live and not {swap, swap + 1} & set(live)
    assert played[swap][0].best_picture is None
    (last,) = played[-1]
    assert last.is_live and last.changes == 1 and number_of(last.best_picture) > swap


@pytest.mark.parametrize("swap", range(30, 34))
def test_a_photograph_ends_live_in_its_first_frame_even_if_that_was_to_be_skipped(swap):
    detector = Scripted()
    played = play(visit("L" * swap) + visit("S" * 3, 1, swap), tracker=edgefas.Tracker(detector))
    assert live_frames(played)[-1] == swap - 1 and swap in detector.searched
    assert len(set(range(21, 30)) & set(detector.searched)) == 3


@pytest.mark.parametrize("arrival", range(30, 39))
def test_a_newcomer_is_found_within_a_third_of_a_second(arrival):
    played = play(visit("L" * arrival + "2" * 10))
    assert len(played[-1]) == 2 and {len(tracks) for tracks in played[:arrival]} == {1}


@pytest.mark.parametrize("noise", [0, 3, 12])
def test_an_empty_scene_is_searched_twice_a_second_until_something_moves(noise):
    rng, detector, frames = np.random.default_rng(0), Scripted(), []
    for number in range(72):
        image = frame(" " if number < 65 else "L", number)
        green = frame(" ", 0)[..., 1] + rng.normal(0, noise, image.shape[:2])
        green[40:88, 40:88] += 25 * (number >= 65)  # The smallest face, with little contrast.
        image[..., 1] = green.clip(0, 255)
        frames.append(image)
    played = play(frames, tracker=edgefas.Tracker(detector))
    assert detector.searched[:6] == [0, 15, 30, 45, 60, 66] and played[66]


def test_a_hand_that_comes_to_rest_on_half_the_face_is_no_change_of_face():
    frames = visit("L" * 60)
    for number in range(30, 60):
        frames[number][75:, :, 1] = frame("L", number, person=1)[75:, :, 1]
    (track,) = play(frames)[-1]
    assert track.is_live and not track.changes


def test_another_face_with_the_same_shading_is_a_change_of_face():
    shading = np.linspace(0, 190, 140).astype(np.uint8)[:, None]
    frames = visit("L" * 30) + visit("L" * 9, person=1, start=30)
    for image in frames:
        image[..., 1] = image[..., 1] // 4 + shading
    played = play(frames)
    assert live_frames(played)[-1] == 29 and played[-1][0].changes == 1


def test_a_passing_hand_interrupts_live_but_is_no_change_of_face():
    frames = visit("L" * 60)
    frames[30:32] = frame("?", 30, person=1), frame("?", 31, person=2)
    played = play(frames)
    assert 30 not in live_frames(played) and played[-1][0].is_live and not played[-1][0].changes


def test_the_better_of_two_pictures_is_kept(portrait, detector):
    soft = [cv2.GaussianBlur(image, (0, 0), 1.3) for image in rig.swaying(portrait, 45)]
    played = play([*soft, *rig.swaying(portrait, 45), *soft], tracker=edgefas.Tracker(detector))
    first, second, third = (
        cv2.Laplacian(played[number][0].best_picture, cv2.CV_32F).var() for number in (44, 89, -1)
    )
    assert first < second == third


@pytest.mark.parametrize("gap", [0.7, 5, 1e9])
def test_live_does_not_outlast_a_gap(gap):
    tracker = edgefas.Tracker(Scripted())
    assert play(visit("L" * 30), tracker=tracker)[-1][0].is_live
    (track,) = tracker.update(frame("L", 30), 1 + gap)
    assert not track.is_live and track.best_picture is None


def test_live_does_not_outlast_a_change_of_frame_size():
    played = play([*visit("L" * 30), frame("L", 30)[:, :200]])
    assert played[-2][0].is_live and not played[-1][0].is_live


def test_a_missing_face_is_not_in_view():
    assert play(visit("L" * 30 + " " * 6))[-1] == []


@pytest.mark.parametrize("rate", [1, 30, 1e6])
def test_one_picture_repeated_is_never_live(rate, portrait, detector):
    played = play([portrait] * 40, rate, edgefas.Tracker(detector))
    assert live_frames(played) == []
    if rate == 30:
        assert (played[-1][0].reason, played[-1][0].hint) == ("frozen", "move_slightly")


def test_a_tracks_hint_does_not_flicker(portrait, detector):
    frames = [
        cv2.GaussianBlur(image, (0, 0), 7) if number % 4 == 3 else image // 16
        for number, image in enumerate(rig.swaying(portrait, 30))
    ]
    played = play(frames, tracker=edgefas.Tracker(detector), boxes=[(115, 82, 90, 112)])
    assert {track.face.hint for (track,) in played} == {"find_light", "hold_still"}
    assert {track.hint for (track,) in played} == {"find_light"}


def test_the_callers_boxes_and_colours(portrait, detector):
    frames, tracker = list(rig.swaying(portrait, 30)), edgefas.Tracker(detector, picture_size=64)
    x, y, w, h = detector.predict(frames[0])[0].box
    options = {"boxes": [(0, 200, 30, 230), (x, y, x + w, y + h)], "box_format": "xyxy"}
    rgb = [image[..., ::-1].copy() for image in frames]
    small, track = play(rgb, tracker=tracker, color="rgb", **options)[-1]
    assert (small.reason, small.hint, small.box) == ("too_small", "come_closer", (0, 200, 30, 30))
    assert track.is_live and track.best_picture.shape == (64, 64, 3)
    red, _, blue = track.best_picture[16:48, 16:48].mean((0, 1))
    assert red > blue + 20
    assert tracker.update(frames[0], 1, boxes=[]) == []


@pytest.mark.parametrize("time", [0.5, -1, float("nan"), float("inf"), "1", True, [2]])
def test_a_bad_time_is_refused_and_changes_nothing(time):
    tracker = edgefas.Tracker(Scripted())
    play(visit("L" * 30), tracker=tracker)
    with pytest.raises(edgefas.InputError, match=r"^time"):
        tracker.update(frame("L", 30), time)
    with pytest.raises(edgefas.InputError, match="None"):
        tracker.update(None, 9)
    assert tracker.update(frame("L", 30), np.float32(1))[0].is_live


@pytest.mark.parametrize(
    "options", [{"detector": "cpu"}, {"picture_size": 0}, {"search_seconds": 2}]
)
def test_a_bad_argument_is_named(options):
    with pytest.raises(edgefas.InputError, match=next(iter(options))):
        edgefas.Tracker(**options)


def test_the_default_clock_runs_forwards():
    tracker = edgefas.Tracker(Scripted())
    first, second = (tracker.update(frame("L", number))[0] for number in range(2))
    assert first.id == second.id and 0 < second.time - first.time < 60


@pytest.mark.slow
def test_memory_is_flat_over_100_000_frames():
    """Each of the 2,000 visits turns live and gets a picture."""
    detector = Scripted()
    tracker, sizes, live = edgefas.Tracker(detector), [], 0
    frames = visit("L" * 6 + " " * 44)
    for number in range(100_000):
        if number in (90_000, 91_000, 99_950):  # Tracing is slow, so only the end is traced.
            tracemalloc.start()
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracks = tracker.update(frames[number % 50], number / 3)
        live += any(track.is_live for track in tracks)
        detector.searched.clear()  # The stand-in's own log would grow.
    tracemalloc.stop()
    assert live >= 2_000 and sizes[2] - sizes[1] < 50_000


def test_it_needs_no_extra(clip):
    extras = [
        "yaml",
        "paho",
        "prometheus_client",
        "urllib3",
        "torch",
        "skimage",
        "scipy",
        "fastapi",
    ]
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({extras})); import edgefas; "
        "edgefas.Tracker; assert 'av' not in sys.modules; "
        "print(edgefas.verify(sys.argv[1], edgefas.Detector(backend='cpu')).verdict)"
    )
    assert subprocess.check_output([sys.executable, "-c", program, clip], text=True) == "live\n"


def test_the_python_on_the_tracking_page_runs(clip, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("door.mp4", "selfie.mp4"):
        Path(name).symlink_to(clip)
    page = (KIOSK.parents[1] / "docs/tracking.md").read_text()
    for code in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(code, {})
    assert capsys.readouterr().out.splitlines()[-2:] == ["['live']", "(112, 112, 3)"]


def test_the_kiosk_example(tmp_path, portrait, monkeypatch, capsys):
    frames = list(rig.swaying(portrait, 60))
    dark = [image // 10 for image in frames[:15]]
    clip = rig.write_video(tmp_path / "kiosk.mp4", dark + frames[15:])
    monkeypatch.setattr(sys, "argv", ["kiosk.py", str(clip)])
    runpy.run_path(str(KIOSK))
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == edgefas.Hint.FIND_LIGHT.message
    assert lines[-2:] == ["Handed on a crop of (112, 112, 3).", "Welcome."]
    assert len(KIOSK.read_text().splitlines()) < 40
