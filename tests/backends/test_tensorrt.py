import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from onnx import numpy_helper

import edgefas
from edgefas.backends.tensorrt import backend, engines
from edgefas.bundle import Bundle
from edgefas.data.manifest import read_manifest
from edgefas.gpu.arrays import DeviceView
from edgefas.graphs.derive import derive
from edgefas.locator import Locator, plan_canvas
from edgefas.networks import BACKBONE_OUTPUTS, Network


@pytest.fixture
def on_gpu(gpu):
    return edgefas.Detector(backend="tensorrt", precision="fp32")


@pytest.fixture(scope="module")
def on_cpu():
    return edgefas.Detector(backend="cpu", precision="fp32")


def by_place(prediction):
    return sorted(prediction, key=lambda face: (round(face.box[1] / 40), face.box[0]))


def assert_same(actual, expected):
    assert len(actual) == len(expected)
    for a, b in zip(by_place(actual), by_place(expected), strict=True):
        assert (a.verdict, a.reason, a.nearest) == (b.verdict, b.reason, b.nearest)
        assert a.box == pytest.approx(b.box, abs=0.5)
        assert a.live_probability == pytest.approx(b.live_probability, abs=0.02)
        assert a.confidence == pytest.approx(b.confidence, rel=0.03)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("precision", ["int8-tensorrt", "fp16", "fp32"])
def test_tensorrt_builds_the_backbone(precision, mirror):
    pytest.importorskip("tensorrt_rtx")
    bundle = Bundle.load()
    graph = Network(bundle.network, BACKBONE_OUTPUTS, mirror).graph(precision)
    plan = engines.build_plan(graph, backend.backbone_shapes(bundle.description.views), False)
    assert len(plan) > len(bundle.network) / 2


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
@pytest.mark.parametrize(
    "name", [None, "face_detection_yunet_2023mar.onnx", "yunet_n_dynamic.onnx"]
)
def test_tensorrt_builds_the_locators(request, name, precision):
    pytest.importorskip("tensorrt_rtx")
    graph = Locator.load(
        name and request.getfixturevalue("shared") / "models" / name
    ).network.graph(precision)
    assert len(engines.build_plan(graph, backend.locator_shapes(640, 384), False)) > len(graph) / 2


@pytest.mark.parametrize(
    ("frame", "size"),
    [
        ((1920, 1080), (640, 384)),
        ((640, 480), (640, 384)),
        ((1080, 1920), (640, 640)),
        ((3840, 2160), (1280, 1280)),
        ((1, 1), (640, 384)),
    ],
)
def test_a_few_engines_serve_all_frames(frame, size):
    assert backend.engine_size(plan_canvas(*frame, 48)) == size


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
        both = (detector.evidence(frame, boxes, color=color) for detector in (on_gpu, on_cpu))
        for actual, expected in zip(*both, strict=True):
            assert actual.quality == pytest.approx(expected.quality, rel=5e-3, abs=1e-3)
            assert actual.logit == pytest.approx(expected.logit, abs=0.05)
            assert on_gpu.policy.judge(actual).reason == on_cpu.policy.judge(expected).reason
    assert len(on_gpu.predict(portrait, boxes=[])) == 0


@pytest.mark.parametrize("precision", [None, "fp16"])
def test_the_fast_precisions_agree_with_the_cpu(gpu, detector, portrait, precision):
    fast = edgefas.Detector(precision=precision)
    assert fast.backend == "tensorrt"
    actual, expected = fast.predict(portrait)[0], detector.predict(portrait)[0]
    assert actual.verdict == expected.verdict
    assert actual.confidence == pytest.approx(expected.confidence, rel=0.2)


def test_an_engine_that_fails_its_check_is_not_used(gpu, monkeypatch, caplog):
    load = backend.load_engine

    def wrong_in_int8(network, form, shapes):
        if form == "int8-tensorrt":  # it builds and runs, on weights of the wrong size
            model = derive(network.stored, "fp32")
            weights = [t for t in model.graph.initializer if len(t.dims) == 4][-1]
            weights.CopyFrom(
                numpy_helper.from_array(3 * numpy_helper.to_array(weights), weights.name)
            )
            network, form = Network(model.SerializeToString()), "fp32"
        return load(network, form, shapes)

    monkeypatch.setattr(backend, "load_engine", wrong_in_int8)
    assert edgefas.Detector().precision == "fp16"
    assert "Using fp16 in place of int8" in caplog.text
    with pytest.raises(edgefas.BackendError, match="reference outputs"):
        edgefas.Detector(precision="int8")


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
    box = [(180, 62, 90, 112)]
    actual = on_gpu.predict(array, box, stream=stream.address if named_by == "caller" else None)
    assert actual == on_gpu.predict(portrait, box)


def test_dlpack_and_mapped_frames(gpu, portrait, monkeypatch):
    monkeypatch.setenv("EMULATE_INTEGRATED_GPU", "1")
    detector, pinned = edgefas.Detector(backend="tensorrt"), edgefas.pinned_empty(portrait.shape)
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


def test_engines_are_cached_and_damaged_ones_rebuilt(gpu, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("EDGEFAS_CACHE", str(tmp_path))

    def builds(precision="fp16"):
        caplog.clear()
        engines.load_engine(Locator.load().network, precision, [(1, 64, 64, 3)])
        return "Building a TensorRT engine" in caplog.text

    assert builds()
    assert not builds()
    (cached,) = tmp_path.rglob("*.plan")
    cached.write_bytes(cached.read_bytes()[:-100])
    assert builds()
    assert not builds()
    assert builds("fp32")


@pytest.mark.gpu
def test_tensorrt_and_cpu_agree_on_the_test_frames(real_gpu, shared, detector):
    samples = read_manifest(shared / "data/pad/manifest.csv")
    paths = [sample.path for sample in samples if sample.split == "test" and not sample.is_crop]
    a, b = (
        [[face.verdict for face in p[:1]] for p in d.predict_batch(paths)]
        for d in (edgefas.Detector(backend="tensorrt"), detector)
    )
    assert np.mean([x == y for x, y in zip(a, b, strict=True)]) >= 0.98


@pytest.mark.gpu
def test_pycuda_arrays_and_streams(real_gpu, portrait):
    pytest.importorskip("pycuda.autoprimaryctx")
    from pycuda import driver, gpuarray

    detector, stream = edgefas.Detector(backend="tensorrt"), driver.Stream()
    frame = gpuarray.to_gpu_async(portrait.copy(), stream=stream)
    assert detector.predict(frame, stream=stream) == detector.predict(portrait)
