"""The TensorRT back end against the CPU's, on a GPU and on the emulator."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

import edgefas
from benchmarks.gpu import same_verdicts
from edgefas.backends.tensorrt.library import library
from edgefas.gpu.arrays import DeviceView
from edgefas.pipeline.boxes import faces_from_boxes
from edgefas.pipeline.frames import as_frame

BOX = (180, 62, 90, 112)


@pytest.fixture
def on_gpu(gpu, two_stage_bundle):
    return edgefas.Detector(two_stage_bundle, "tensorrt", precision="fp32")


@pytest.fixture(scope="module")
def on_cpu(two_stage_bundle):
    return edgefas.Detector(two_stage_bundle, "cpu", precision="fp32")


def by_place(prediction):
    return sorted(prediction, key=lambda face: (round(face.box[1] / 40), face.box[0]))


def assert_same(actual, expected):
    assert len(actual) == len(expected)
    for a, b in zip(by_place(actual), by_place(expected), strict=True):
        assert (a.verdict, a.reason, a.nearest) == (b.verdict, b.reason, b.nearest)
        assert a.box == pytest.approx(b.box, abs=0.5)
        assert a.live_probability == pytest.approx(b.live_probability, abs=0.02)
        assert a.confidence == pytest.approx(b.confidence, rel=0.03)


def test_any_number_of_faces_matches_the_cpu(on_gpu, on_cpu, scenes):
    # The count is guessed from the frame before, so each change takes another path.
    for faces in (1, 0, 18, 2, 2):
        frame = scenes.frame("1080p", faces)
        assert len(on_cpu.predict(frame)) == faces
        assert_same(on_gpu.predict(frame), on_cpu.predict(frame))


def test_a_batch_of_mixed_sizes_matches_the_cpu(on_gpu, on_cpu, scenes):
    cases = [("1080p", 2), ("1080p", 0), ("1080p", 3), ("4k", 1), ("1080p", 1)]
    frames = [scenes.frame(*case) for case in cases]
    frames[2] = DeviceView.from_host(frames[2])
    for actual, frame in zip(on_gpu.predict_batch(frames), frames, strict=True):
        assert_same(actual, on_cpu.predict(frame))


def test_views_and_quality_are_the_cpus(on_gpu, on_cpu, portrait):
    boxes = [
        (180, 62, 90, 112),
        (-26, 149, 240, 240),
        (500, 500, 40, 40),
        (900, 0, 60, 60),
        (3, 3, 9, 9),
    ]
    yuv = cv2.cvtColor(portrait, cv2.COLOR_BGR2YUV_I420)
    nv12 = np.vstack([yuv[:512], yuv[512:].reshape(2, -1).T.reshape(256, 512)])
    cases = [
        (portrait[::-1, 7:], "bgr"),
        (cv2.cvtColor(portrait, cv2.COLOR_BGR2RGBA), "rgb"),
        (nv12, "nv12"),
        (portrait[..., 1], "bgr"),
        (portrait // 12, "bgr"),
        (cv2.GaussianBlur(portrait, (0, 0), 4), "bgr"),
    ]
    for frame, color in cases:
        both = (detector.scores(frame, boxes, color=color) for detector in (on_gpu, on_cpu))
        for actual, expected in zip(*both, strict=True):
            assert actual.quality == pytest.approx(expected.quality, rel=5e-3, abs=1e-3)
            assert actual.logit == pytest.approx(expected.logit, abs=0.05)
            assert on_gpu.policy.judge(actual).reason == on_cpu.policy.judge(expected).reason
    assert len(on_gpu.predict(portrait, boxes=[])) == 0


@pytest.mark.parametrize("precision", [None, "int8"])
def test_the_starter_agrees_with_the_cpu_in_every_stage(gpu, detector, portrait, precision):
    if precision == "int8" and library().__version__.startswith(("1.4", "1.5", "1.6")):
        pytest.skip("this TensorRT-RTX builds no INT8 convolution")
    fast = edgefas.Detector(precision=precision)
    assert fast.backend == "tensorrt"
    assert fast.predict(portrait)[0].verdict == detector.predict(portrait)[0].verdict
    both = (each.confirm(portrait, each.scores(portrait, [BOX]))[0] for each in (fast, detector))
    actual, expected = both
    for ours, theirs in ((actual, expected), (actual.last, expected.last)):
        assert ours.logit == pytest.approx(theirs.logit, abs=0.5, rel=0.1)
        assert ours.distance == pytest.approx(theirs.distance, rel=0.2)


@pytest.mark.parametrize("settings", [{"precision": "fp16"}, {"tta": True}])
def test_the_second_stage_reads_any_number_of_faces(gpu, two_stage_bundle, portrait, settings):
    ours = edgefas.Detector(two_stage_bundle, "tensorrt", **settings).runner
    theirs = edgefas.Detector(two_stage_bundle, "cpu", **settings | {"precision": "fp32"}).runner
    for count in (0, 1, 3, 18):
        faces = faces_from_boxes([(100 + 9 * n, 40 + 5 * n, 90, 112) for n in range(count)])
        actual, expected = (
            each.read_faces(as_frame(portrait), faces, 1) for each in (ours, theirs)
        )
        assert actual.heads.shape == (count, 2, 4)
        np.testing.assert_allclose(actual.heads, expected.heads, atol=0.03)
        np.testing.assert_allclose(actual.distances, expected.distances, rtol=0.05)


def test_the_second_stage_costs_no_second_upload(gpu, on_gpu, portrait, monkeypatch):
    sizes, copy = [], gpu.copy
    monkeypatch.setattr(gpu, "copy", lambda *call: sizes.append(call[2]) or copy(*call))
    (scores,) = on_gpu.scores(portrait, [BOX])
    assert scores.second and sizes.count(portrait.nbytes) == 1


def test_a_refilled_frame_is_never_judged_on_its_old_pixels(on_gpu, portrait):
    frame = as_frame(portrait.copy())
    (before,) = on_gpu.scores(frame, [BOX])
    frame.pixels[...] = portrait[::-1]
    (after,) = on_gpu.scores(frame, [BOX])
    (expected,) = on_gpu.scores(portrait[::-1], [BOX])
    assert after.second.logit == expected.second.logit != before.second.logit


class Foreign:
    """An array as CuPy or pycuda describes it."""

    def __init__(self, view, stream):
        self.view = view
        self.__cuda_array_interface__ = view.__cuda_array_interface__ | {"stream": stream}


@pytest.mark.parametrize("named_by", ["array", "caller", "nobody"])
def test_a_frame_still_being_written_is_waited_for(gpu, on_gpu, portrait, named_by):
    source, stream = edgefas.pinned_empty(portrait.shape), gpu.Stream()
    source[...] = portrait
    frame = DeviceView.from_host(np.zeros_like(portrait))
    gpu.copy(frame.address, source.ctypes.data, source.nbytes, stream.address)
    array = Foreign(frame, stream.address if named_by == "array" else None)
    box = [BOX]
    actual = on_gpu.predict(array, box, stream=stream.address if named_by == "caller" else None)
    assert actual == on_gpu.predict(portrait, box)


def test_dlpack_and_mapped_frames(gpu, two_stage_bundle, portrait, monkeypatch):
    monkeypatch.setenv("EMULATE_INTEGRATED_GPU", "1")
    detector = edgefas.Detector(two_stage_bundle, "tensorrt")
    pinned = edgefas.pinned_empty(portrait.shape)
    pinned[...] = portrait

    class Lender:  # numpy writes the capsule; the GPU can reach page-locked memory
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, stream):
            return pinned[5:, 9:].__dlpack__()

    box = [(171, 57, 90, 112)]
    expected = detector.predict(portrait[5:, 9:], box)
    assert detector.predict(Lender(), box) == detector.predict(pinned[5:, 9:], box) == expected


def test_worker_threads_get_the_serial_results(on_gpu, portrait):
    def judge(shift):
        return on_gpu.predict(portrait, [(170 + shift, 62, 90, 112)])

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(judge, range(16))) == list(map(judge, range(16)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_gets_a_clear_error(on_gpu, portrait):
    def child():
        with pytest.raises(edgefas.BackendError, match="spawn"):
            on_gpu.predict(portrait)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


@pytest.mark.gpu
def test_tensorrt_and_cpu_agree_on_the_test_frames(real_gpu, shared):
    assert same_verdicts(shared / "data/pad/manifest.csv")[0] >= 0.98


@pytest.mark.gpu
def test_pycuda_arrays_and_streams(real_gpu, portrait):
    pytest.importorskip("pycuda.autoprimaryctx")
    from pycuda import driver, gpuarray

    detector, stream = edgefas.Detector(backend="tensorrt"), driver.Stream()
    frame = gpuarray.to_gpu_async(portrait.copy(), stream=stream)
    assert detector.predict(frame, stream=stream) == detector.predict(portrait)
