import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgefas
from edgefas.evidence import Evidence
from edgefas.policy import Gates, GaussianName, Policy, Thresholds
from edgefas.video.alerts import UnfamiliarRun
from edgefas.video.tracker import Tracker
from edgefas.views import Quality

LIMITS = Thresholds(live_logit=1, spoof_logit=-1, min_face_logit=-9, max_distance=100)
POLICY = Policy(Gates(), [LIMITS], [GaussianName(name="live", live=True)])
KINDS = {"L": (3, 50), "S": (-3, 50), "?": (0, 50), "U": (3, 500), "N": (np.nan, 50)}


def evidence(kind, index, x=0, variance=1):
    logit, distance = KINDS[kind]
    quality = Quality(99 + index % 7, 0, 1, 1, 9, 1, 1)
    return Evidence([x, 0, 99, 99] + [0] * 12, quality, 1, logit, logit, variance, distance, 0)


def play(script, rate=30, place=lambda index: 0, **settings):
    """A letter for each frame; a space is a frame with no face."""
    tracker, events = Tracker("door", POLICY), []
    for index, kind in enumerate(script):
        now = index / rate
        tracker.locate(
            [] if kind == " " else [evidence(kind, index, place(index), **settings)], now
        )
        events += tracker.changes(now, now)
    return events


def live_times(events):
    return [event.position for event in events if event.verdict == "live"]


@pytest.mark.parametrize("rate", [5, 12, 30, 120])
def test_live_needs_sustained_evidence_and_is_renewed_before_it_expires(rate):
    live = [event for event in play("L" * 5 * rate, rate) if event.verdict == "live"]
    assert 0.3 <= live[0].position <= 1
    for earlier, later in zip(live, live[1:], strict=False):  # noqa: RUF007
        assert later.time < earlier.valid_until <= earlier.time + 1


def test_an_unsure_model_takes_longer():
    assert live_times(play("L" * 60, variance=2))[0] > 1.5 * live_times(play("L" * 60))[0]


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


def test_an_attacks_debt_outlives_its_track_but_not_for_ever():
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


@given(st.text("LS?UN ", max_size=300))
def test_no_script_is_live_without_several_recent_live_frames(script):
    for position in live_times(play(script)):
        seen = script[: round(position * 30) + 1]
        assert seen.count("L") >= 9 and "L" in seen[-19:]


def test_a_face_that_blinks_in_and_out_is_one_track():
    events = play("L " * 60, place=lambda index: 2 * index)
    assert {event.track for event in events} == {1} and live_times(events)


def test_the_locator_rests_only_while_faces_stay_put():
    for speed, fewest, most in ((0, 50, 75), (20, 300, 300)):
        tracker, runs = Tracker("door", POLICY), 0
        for index in range(300):
            found = [evidence("L", index, speed * index)]
            is_needed = tracker.boxes_to_judge(index / 30) is None
            runs += is_needed
            (tracker.locate if is_needed else tracker.follow)(found, index / 30)
        assert fewest <= runs <= most


def test_memory_is_flat_over_100_000_frames_of_short_lived_faces():
    tracker, sizes = Tracker("door", POLICY), []
    for index in range(100_000):
        if index in (90_000, 91_000, 99_999):  # tracing is slow, so only the end is traced
            tracemalloc.start()
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracker.locate([evidence("S", index, index // 3 % 50 * 200)], index / 3)
        list(tracker.changes(index / 3, 0))
    tracemalloc.stop()
    assert sizes[2] - sizes[1] < 50_000


def test_a_run_of_unfamiliar_faces_raises_one_alert():
    run = UnfamiliarRun()
    script = "LU" * 100 + "U" * 200 + "L" * 60 + "U" * 60
    raised = [
        index for index, kind in enumerate(script) if run.add([POLICY.judge(evidence(kind, index))])
    ]
    assert len(raised) == 2 and 200 < raised[0] < 260 and raised[1] > 460
