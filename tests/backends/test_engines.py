"""Caching, choosing, capturing and loading engines, on the emulator."""

import os
import threading
import time

import pytest

import edgefas
from edgefas.backends.tensorrt import locators, runners
from edgefas.backends.tensorrt.cache import forget_outcomes
from edgefas.backends.tensorrt.engines import FAILURE_SECONDS, Engine
from edgefas.gpu.runtime import cuda
from edgefas.pipeline.locator import Locator
from tests import emulator
from tests.toy_stages import TOY

BOX = (180, 62, 90, 112)


def small_engine(variant="fp16"):
    return Engine(Locator.load().network, variant, [(1, 64, 64, 3)])


def test_engines_are_cached_and_damaged_ones_rebuilt(emulate, tmp_path):
    trt = emulate("tensorrt")
    assert small_engine().build_seconds == small_engine().build_seconds and len(trt.builds) == 1
    (cached,) = tmp_path.rglob("*.plan")
    cached.write_bytes(cached.read_bytes()[:-9])
    for variant in ("fp16", "fp16", "fp32"):
        small_engine(variant)
    # The stand-in adds a dot to the timing cache at each build.
    builds = [(build.precision, build.timings) for build in trt.builds]
    assert builds == [("fp16", b""), ("fp16", b"."), ("fp32", b"..")]


def test_a_cache_that_cannot_be_written_only_costs_time(emulate, tmp_path, caplog):
    emulate()
    (tmp_path / "engines").touch()
    assert small_engine().native and "not cached" in caplog.text


def test_a_failed_build_is_remembered_for_a_day(emulate, tmp_path):
    trt = emulate()
    trt.can_build = lambda precision, shapes: False

    def attempts():
        with pytest.raises(edgefas.BackendError, match="could not build"):
            small_engine()
        return len(trt.builds)

    assert [attempts(), attempts()] == [1, 1]
    (failure,) = tmp_path.rglob("*.failure")
    os.utime(failure, (0, time.time() - FAILURE_SECONDS - 9))
    assert attempts() == 2
    forget_outcomes()
    assert attempts() == 3


def test_tensorrt_rtx_defaults_to_fp16_and_compiles_its_kernels_once(emulate):
    trt = emulate()
    assert [edgefas.Detector(TOY).precision for _ in range(2)] == ["fp16"] * 2
    assert [build.precision for build in trt.builds] == ["fp16"] * 2 and trt.compilations == 2


@pytest.mark.parametrize(("slow", "fast"), [("int8", "fp16"), ("fp16", "int8")])
def test_the_default_is_the_faster_precision_and_is_remembered(emulate, monkeypatch, slow, fast):
    trt, now, ran = emulate("tensorrt"), [0], set()

    def after_run(precision, outputs):
        now[0] += 2 if precision == slow else 1
        ran.update([precision] if "head" in outputs else [])

    trt.after_run = after_run
    monkeypatch.setattr("edgefas.backends.tensorrt.loading.perf_counter", lambda: now[0])
    assert edgefas.Detector(TOY).precision == fast and ran == {slow, fast}
    ran.clear()
    assert edgefas.Detector(TOY).precision == fast and ran == {fast}


def test_an_int8_that_does_not_build_is_passed_over_unless_it_is_asked_for(emulate, caplog):
    trt = emulate("tensorrt")
    trt.can_build = lambda precision, shapes: precision != "int8"
    assert edgefas.Detector(TOY).precision == "fp16" and "Not using int8" in caplog.text
    with pytest.raises(edgefas.BackendError, match="could not build"):
        edgefas.Detector(TOY, precision="int8")
    assert [build.precision for build in trt.builds].count("int8") == 1


def test_a_refused_profile_is_our_error(emulate):
    emulate().refuses_profiles = True
    with pytest.raises(edgefas.BackendError, match="could not set a profile"):
        edgefas.Detector(TOY, "tensorrt")


def test_traffic_only_replays_graphs_which_share_one_scratch_block(
    emulate, two_stage_bundle, scenes
):
    emulate()
    detector = edgefas.Detector(two_stage_bundle, "tensorrt")
    backend, frame = detector.runner, scenes.frame("480p", 2)
    detector.predict_batch([frame] * 10)  # The upload buffers grow.
    for _ in range(2):
        engines = [backend.locator, *backend.backbones]
        assert all(runner.is_captured for loaded in engines for runner in loaded.runners)
        with emulator.counting(cuda()) as calls:
            assert [len(faces) for faces in detector.predict_batch([frame] * 3)] == [2] * 3
        assert "launch" not in calls and "capture" not in calls
        larger = backend.prepare(1080, 1920).engine
        assert backend.workspace.scratch.size == larger.scratch_bytes


def test_a_failed_capture_is_tried_again(emulate, portrait, monkeypatch, caplog):
    monkeypatch.setattr(runners, "CAPTURE_RETRY_SECONDS", 0)
    trt = emulate()
    trt.refuses_captures = True
    detector = edgefas.Detector(TOY, "tensorrt")
    runner, uncaptured = detector.runner.backbones[0].runners[0], detector.predict(portrait, [BOX])
    assert not runner.is_captured and "without a CUDA graph" in caplog.text
    trt.refuses_captures = False
    assert [detector.predict(portrait, [BOX]) for _ in range(2)] == [uncaptured] * 2
    assert runner.is_captured


def laps_of(detector, frame):
    laps = []
    detector.runner.on_lap = laps.append
    return detector.predict(frame), laps


def test_no_frame_waits_for_an_engine_that_is_being_built(emulate, scenes, portrait):
    trt = emulate()
    detector = edgefas.Detector(TOY, "tensorrt", precision="fp32")
    building, may_finish = threading.Event(), threading.Event()
    trt.can_build = lambda precision, shapes: building.set() or may_finish.wait(120)
    try:
        (meanwhile,), laps = laps_of(detector, portrait)
        assert building.wait(120) and "locator" in laps  # the CPU's name for it
        faces, laps = laps_of(detector, scenes.frame("480p", 2))
        assert len(faces) == 2 and "locate" in laps
    finally:
        may_finish.set()
    detector.runner.on_lap = None
    for _ in range(5):  # These run while the new engine is captured and checked.
        assert detector.predict(scenes.frame("480p", 2)) == faces
    detector.runner.prepare(512, 512)
    (afterwards,), laps = laps_of(detector, portrait)
    assert "locate" in laps and afterwards.box == pytest.approx(meanwhile.box, abs=0.5)


def test_a_size_whose_engine_fails_stays_with_the_cpus_locator(emulate, portrait, caplog):
    trt = emulate()
    detector = edgefas.Detector(TOY, "tensorrt", precision="fp32")
    trt.can_build = lambda precision, shapes: False
    first = detector.predict(portrait)
    with pytest.raises(edgefas.BackendError, match="could not build"):
        detector.runner.prepare(512, 512)
    detector.runner._locators._thread.shutdown()
    assert len(first) == 1 and detector.predict(portrait) == first
    assert caplog.text.count("located on the CPU") == 1


def test_only_so_many_locator_engines_stay_in_memory(emulate, monkeypatch):
    monkeypatch.setattr(locators, "MAX_ENGINES", 1)
    emulate()
    backend = edgefas.Detector(TOY, "tensorrt").runner
    first = backend.prepare(512, 512)
    assert backend.prepare(512, 512) is first
    backend.prepare(640, 480)
    assert backend.prepare(512, 512) is not first
