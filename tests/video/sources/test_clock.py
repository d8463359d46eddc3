"""Timestamps with faults, and lag that is real."""

import math
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgefas
from edgefas.video.sources import decoding
from edgefas.video.sources.clock import CameraClock, FileClock
from tests.video import rig
from tests.video.web_camera import SlowLink

FAULTS = {
    "one stamp ahead": lambda t: t + (2 <= t < 2.05),
    "one stamp behind": lambda t: t - (2 <= t < 2.05),
    "a step back": lambda t: t - 0.5 * (t >= 2),
    "a step forward": lambda t: t + 3600 * (t >= 2),
    "a slow clock": lambda t: 0.98 * t,
    "a fast clock": lambda t: 2 * t,
    "stuck": lambda t: min(t, 2),
}


def lags(clock, stamps, arrivals):
    return [clock.add(s, a) or clock.lag for s, a in zip(stamps, arrivals, strict=True)]


@pytest.mark.parametrize("fault", [*FAULTS.values(), math.floor, lambda t: math.nan])
def test_a_fault_in_the_stamps_is_not_lag(fault):
    times = np.arange(15 * 120) / 15
    jitter = np.random.default_rng(0).uniform(0, 0.05, len(times))
    assert max(lags(CameraClock(), map(fault, times), times + jitter)) < 0.1


@given(st.lists(st.floats(0, 3), min_size=2, max_size=50))
def test_lag_is_the_delay_over_the_least_one_seen(gaps):
    stamps = np.arange(len(gaps)) / 10
    arrivals = np.cumsum(gaps)
    expected = arrivals - stamps - np.minimum.accumulate(arrivals - stamps)
    error = expected - lags(CameraClock(), stamps, arrivals)
    assert (error > -1e-9).all() and (error <= 0.03 * arrivals + 1e-9).all()


def test_what_is_put_down_to_drift_has_to_be_checked():
    times, clock = np.arange(300) / 15, CameraClock()
    lags(clock, times, times)
    assert not clock.may_hide_lag
    lags(clock, 20 + 0.98 * times, 20 + times)
    assert clock.may_hide_lag and not clock.is_late


def test_a_wrong_rate_is_learnt_and_real_lag_still_shows():
    times, clock = np.arange(300) / 15, CameraClock()
    assert lags(clock, times[:15] / 2, times[:15])[-1] > 0.4
    clock.resynchronise()
    assert max(lags(clock, times[15:] / 2, times[15:])) == 0
    clock.add(10, 22)
    assert clock.is_late


@given(st.lists(st.none() | st.floats(-1e6, 1e6).map(lambda t: round(t, 3)) | st.just(math.nan)))
def test_a_files_positions_always_rise(stamps):
    clock = FileClock()
    assert (np.diff([-1, *map(clock.position, stamps)]) > 0).all()


def test_a_files_good_stamps_are_kept_and_joined_files_go_on():
    clock, stamps = FileClock(), [7, 7.04, 7.1, 7.14, 0, 0.04]
    assert [*map(clock.position, stamps)] == pytest.approx([0, 0.04, 0.1, 0.14, 0.18, 0.22])


@pytest.fixture(scope="module")
def long_gop(tmp_path_factory, portrait):
    """No two packets are alike, and one that is skipped costs up to two seconds."""
    frames = (f - f // 255 * np.uint8(n % 9) for n, f in enumerate(rig.swaying(portrait, 150)))
    return rig.write_video(tmp_path_factory.mktemp("gop") / "a.mp4", frames, 15, g="30", crf="23")


def test_no_fault_in_the_stamps_blinds_an_rtsp_camera(rtsp, stopping, long_gop, detector):
    faults = {name: FAULTS[name] for name in ("one stamp ahead", "a step back")}
    faults |= {"none": float, "half rate": lambda t: t / 2, "later": lambda t: min(t, t / 2 + 1)}
    seen = {name: [] for name in faults}
    urls = {name: f"{rtsp}/{number}" for number, name in enumerate(faults)}
    for name, fault in faults.items():
        stopping(rig.Camera(urls[name], long_gop, fault))
    stream = edgefas.Stream(
        urls, detector, lambda snapshot: seen[snapshot.camera].append(snapshot.position)
    )
    watcher = stopping(rig.Watcher(stream))
    rig.wait_until(lambda: all(times and times[-1] > 5.5 for times in seen.values()))
    gaps = {name: np.diff(times).max() for name, times in seen.items()}
    assert max(gaps.values()) < 1 + gaps["none"]  # A busy machine holds up every camera.
    for name in faults:
        online = watcher.wait_for(name, "online")
        assert not [e for e in watcher.events[online:] if (e.camera, e.event) == (name, "offline")]


def test_a_slow_link_is_not_taken_for_a_slow_clock(rtsp, stopping, long_gop, detector):
    stopping(rig.Camera(f"{rtsp}/a", long_gop))
    link = stopping(SlowLink(int(rtsp.rpartition(":")[2]), speed=0.5))
    watcher = stopping(rig.Watcher(edgefas.Stream(f"rtsp://127.0.0.1:{link.port}/a", detector)))
    rig.wait_until(lambda: any("more slowly" in (event.reason or "") for event in watcher.events))


def test_slow_decoding_skips_packets_and_keeps_frames_fresh(
    rtsp, stopping, clip, detector, monkeypatch
):
    def slowly(packet):
        time.sleep(0.06)
        return decode(packet)

    decode = decoding.decode_on_cpu
    monkeypatch.setattr("edgefas.video.sources.decoding.decode_on_cpu", slowly)
    stream = edgefas.Stream({"a": stopping(rig.Camera(f"{rtsp}/a", clip)).url}, detector)
    watcher, status = stopping(rig.Watcher(stream)), stream.status["a"]
    rig.wait_until(lambda: status.received > 75)
    assert status.dropped > 15 and status.judged > 10
    assert not [event for event in watcher.events if "slowly" in (event.reason or "")]
