import runpy
import sys
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgefas
from edgefas.pipeline.frames import as_frame
from edgefas.pipeline.policy import Gates, GaussianName, Policy, Thresholds
from edgefas.pipeline.scores import FaceScores
from edgefas.pipeline.views import Quality
from edgefas.video.events import as_record, has_expired
from edgefas.video.tracking.alerts import UnfamiliarAlert
from edgefas.video.tracking.tracker import CameraTracker

LIMITS = Thresholds(live_logit=1, spoof_logit=-1, min_face_logit=-9, max_distance=100)
POLICY = Policy(Gates(), [LIMITS], [GaussianName(name="live", live=True)])
KINDS = {"L": (3, 50), "S": (-3, 50), "?": (0, 50), "U": (3, 500), "N": (np.nan, 50)}
TEXTURE = cv2.resize(np.random.default_rng(0).integers(0, 255, (12, 90), np.uint8), (900, 120))
FRAMES = [as_frame(np.roll(TEXTURE, shift, 1)) for shift in range(7)]
EMPTY = as_frame(np.zeros_like(TEXTURE))


def scores(kind, index, x=0):
    logit, distance = KINDS[kind]
    quality = Quality(99 + index % 7, 0, 1, 1, 9, 1, 1)
    return FaceScores([x, 0, 99, 99] + [0] * 12, quality, 1, logit, logit, 1, distance, 0)


class Scripted:
    """A detector whose answers are given, so that any run of verdicts can be played."""

    def __init__(self, second=None):
        """`second` gives the second stage's letter for a frame's index."""
        self.policy = replace(POLICY, second=second and POLICY)
        self._second, self.index, self.faces = second, 0, []
        self.judged, self.located, self.confirmed = [], [], []

    def search(self, searches):
        self.judged.append(self.index)
        self.located += [self.index] * (not searches[0].near)
        return [self.faces]

    def confirm(self, frame, faces):
        self.confirmed.append(self.index)
        return [f._replace(second=scores(self._second(self.index), 0)) for f in faces]


def play(script, rate=30, place=lambda index: 0, detector=None):
    """A letter for each frame. A space is a frame with no face."""
    detector = detector or Scripted()
    tracker, events = CameraTracker("door", detector), []
    for index, kind in enumerate(script):
        now = index / rate
        events += tracker.changes(now, now)  # A camera's time goes on between its frames.
        detector.index = index
        detector.faces = [] if kind == " " else [scores(kind, index, place(index))]
        tracker.update(EMPTY if kind == " " else FRAMES[index % len(FRAMES)], now)
        events += tracker.changes(now, now)
    return events


def live_times(events):
    return [event.position for event in events if event.verdict == "live"]


@pytest.mark.parametrize("rate", [5, 12, 30, 120])
def test_live_needs_sustained_live_frames_and_is_renewed_before_it_expires(rate):
    live = [event for event in play("L" * 5 * rate, rate) if event.verdict == "live"]
    assert 0.3 <= live[0].position <= 0.5
    for earlier, later in zip(live, live[1:], strict=False):  # noqa: RUF007
        assert later.time < earlier.valid_until <= earlier.time + 1


@pytest.mark.parametrize("rate", [0.5, 0.9, 1, 1.5, 3])
def test_a_slow_camera_is_live_after_a_few_frames(rate):
    live = [event for event in play("L" * 20, rate) if event.verdict == "live"]
    assert live[0].position * rate < 3.1 and len(live) >= 17
    assert all(event.valid_until <= event.time + 1 for event in live)
    assert not live_times(play("LS" * 20, rate)) and not live_times(play("L?" * 20, rate))


@pytest.mark.parametrize("rate", [12, 30])
def test_a_few_doubtful_frames_hardly_delay_a_person(rate):
    rng = np.random.default_rng(0)
    scripts = ("".join(rng.choice(["L", "?"], 2 * rate, p=[0.85, 0.15])) for _ in range(30))
    assert np.median([live_times(play(script, rate))[0] for script in scripts]) <= 0.5


def test_the_second_stage_is_asked_before_live_and_then_once_a_second():
    detector = Scripted(lambda index: "L")
    first = live_times(play("L" * 300, detector=detector))[0]
    assert detector.confirmed[:2] == [0, round(30 * first)] and first <= 1 / 3
    assert all(30 <= gap <= 36 for gap in np.diff(detector.confirmed[1:]))
    assert detector.confirmed[-1] >= 300 - 36


@pytest.mark.parametrize("refusal", "S?U")
def test_a_mask_that_the_second_stage_seldom_passes_gains_nothing_by_retrying(refusal):
    rng = np.random.default_rng(0)
    detector = Scripted(lambda index: "L" if index and rng.random() < 0.2 else refusal)
    assert not live_times(play(("L" * 45 + " " * 40) * 30, detector=detector))


@pytest.mark.parametrize("doubted", range(4))
@pytest.mark.parametrize(("refusal", "delay"), [("?", 0.5), ("S", 0.6)])
def test_one_refusal_does_not_lock_a_person_out(doubted, refusal, delay):
    detector = Scripted(lambda index: refusal if len(detector.confirmed) == doubted + 1 else "L")
    times = live_times(play("L" * 150, detector=detector))
    assert times[0] <= 0.3 + delay and np.diff([*times, 5]).max() < 1
    assert len(detector.confirmed) < 35  # It goes back to once a second.


@pytest.mark.parametrize("start", range(30, 66, 5))
def test_a_mask_put_on_is_noticed_within_a_second_or_so(start):
    detector = Scripted(lambda index: "L" if index < start else "?")
    assert max(live_times(play("L" * 200, detector=detector))) <= start / 30 + 1


@pytest.mark.parametrize(("swap", "jump"), [("?", 0), (" " * 14, 0), ("L" * 6, 40)])
def test_after_a_sign_of_a_swap_only_the_second_stage_renews(swap, jump):
    detector = Scripted(lambda index: "L" if index < 45 else "?")
    script = "L" * 45 + swap + "L" * 60
    events = play(script, place=lambda index: jump * (index >= 45), detector=detector)
    assert max(live_times(events)) < 45 / 30


@pytest.mark.parametrize(
    ("step", "waited"), [(-3600, 0), (-0.5, 0), (-2, 2.5), (3600, 0), (0, 0.4)]
)
def test_a_clock_step_never_prolongs_live(step, waited, monkeypatch, capsys):
    event = next(event for event in play("L" * 30) if event.verdict == "live")
    assert "deadline" not in as_record(event)
    steady = event.deadline - (event.valid_until - event.time)
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: event.time + waited + step)
        patch.setattr(time, "monotonic", lambda: steady + waited)
        patch.setattr(edgefas, "Stream", lambda source: [event], raising=False)
        patch.setattr(sys, "argv", ["door.py", "0"])
        runpy.run_path(Path(__file__).parents[3] / "examples/door.py")
        assert has_expired(event) == bool(step)
    unlocked = [float(line.split()[2]) for line in capsys.readouterr().out.splitlines()]
    assert len(unlocked) == (not step) and all(seconds <= 1 - waited for seconds in unlocked)
    assert not event.is_live_at(event.time - 0.01)


@pytest.mark.parametrize("rate", [5, 30])
@pytest.mark.parametrize("then", "S?UN ")
def test_live_is_lost_within_a_second(then, rate):
    events = play("L" * 10 * rate + then * 3 * rate, rate)
    lost = next(e for e in events if e.position >= 10 and e.verdict != "live")
    assert lost.position < 11 and max(live_times(events)) < lost.position
    assert max(event.valid_until or 0 for event in events) <= 11


def test_an_ended_track_is_an_event_and_never_live():
    last = play("L" * 30 + " " * 40)[-1]
    assert (last.event, last.verdict, last.valid_until) == ("end", "uncertain", None)
    assert not last.is_live_at(0)
    with pytest.raises(edgefas.Error, match="is_live_at"):
        bool(last)


@pytest.mark.parametrize("other", "S?")
def test_retrying_does_not_help(other):
    rng = np.random.default_rng(0)
    attempts = (
        "".join(rng.choice(["L", other], rng.integers(5, 200), p=[0.01, 0.99])) + " " * 40
        for _ in range(90)
    )
    events = play("".join(attempts))
    assert len({event.track for event in events}) == 90
    assert live_times(events) == []


def test_an_attacks_penalty_outlives_its_track_but_not_for_ever():
    lucky = "L" * 30
    assert live_times(play(lucky))
    assert not live_times(play("S" * 30 + " " * 60 + lucky))
    assert not live_times(play("S" * 30 + lucky, place=lambda index: 500 * (index >= 30)))
    assert live_times(play("S" * 30 + " " * 1000 + lucky))
    follower = play("S" * 30 + " " * 60 + "L" * 150)
    assert live_times(follower) and {e.verdict for e in follower if e.track == 2} == {
        "uncertain",
        "live",
    }


@given(st.lists(st.sampled_from(["L" * 9, *"S?UN "])).map("".join))
def test_no_script_is_live_without_several_recent_live_frames(script):
    for event in play("L" * 5 + script, place=lambda index: index / 100):
        if event.verdict == "live":
            seen = ("L" * 5 + script)[: round(event.position * 30) + 1]
            assert seen[-1] == "L" and seen.count("L") + seen.count(" ") >= 9
            assert event.box[0] == (len(seen) - 1) / 100 and event.live_probability > 0.9


def test_a_face_that_blinks_in_and_out_is_one_track():
    events = play("L " * 60, place=lambda index: 2 * index)
    assert {event.track for event in events} == {1} and live_times(events)


def test_a_live_track_that_needs_the_second_stage_rests_but_a_photograph_still_ends_it():
    class Unsure(Scripted):
        def search(self, searches):
            first = [face._replace(logit=0) for face in super().search(searches)[0]]
            return [self.confirm(None, first)]

    for swap in range(60, 66):
        detector = Unsure(lambda index, swap=swap: "L" if index < swap else "S")
        events = play("L" * 90, detector=detector)
        assert len([index for index in detector.confirmed if 30 <= index < 60]) == 10
        assert 1.5 < max(live_times(events)) < swap / 30
        ended = next(e for e in events if e.position > 1 and e.verdict != "live")
        assert ended.position <= (swap + 2) / 30


@pytest.mark.parametrize("kind", "LS?")
def test_a_settled_track_is_judged_ten_times_a_second_unless_it_moves_fast(kind):
    for speed, judged in ((0, 90), (20, 270)):
        play(
            kind * 300, place=lambda i, speed=speed: speed * (i % 2), detector=(seen := Scripted())
        )
        assert len([index for index in seen.judged if index >= 30]) == judged
        assert set(np.diff(seen.located)) <= {9, 10, 11}


@pytest.mark.parametrize("rate", [8, 12, 15, 24, 25, 30, 60])
@pytest.mark.parametrize("then", "S?U")
def test_resting_never_delays_the_end_of_live(then, rate):
    """The pixels give no sign of the swap, so only the networks can notice it."""

    def last_live(script, judges_all):
        tracker, live = CameraTracker("", detector := Scripted()), []
        for index, kind in enumerate(script):
            detector.faces = [scores(kind, index)]
            tracker.update(FRAMES[index % 7], index / rate, detector.faces if judges_all else None)
            live += [index] * (tracker.in_view[0].liveness.verdict(index / rate)[0] == "live")
        return live[-1]

    for swap in range(rate, rate + rate // 10 + 1):
        script = "L" * swap + then * (rate // 2 + 1)
        assert swap - 1 <= last_live(script, False) <= last_live(script, True)


def test_memory_is_flat_over_100_000_frames_of_short_lived_faces():
    tracker, sizes = CameraTracker("door", Scripted()), []
    for index in range(100_000):
        if index in (90_000, 91_000, 99_999):  # tracing is slow, so only the end is traced
            tracemalloc.start()
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracker.update(FRAMES[0], index / 3, [scores("S", index, index // 3 % 50 * 200)])
        list(tracker.changes(index / 3, 0))
    tracemalloc.stop()
    assert sizes[2] - sizes[1] < 50_000


def test_a_run_of_unfamiliar_faces_raises_one_alert():
    run = UnfamiliarAlert()
    script = "LU" * 100 + "U" * 200 + "L" * 60 + "U" * 60
    raised = [
        index for index, kind in enumerate(script) if run.add([POLICY.judge(scores(kind, index))])
    ]
    assert len(raised) == 2 and 200 < raised[0] < 260 and raised[1] > 460
