"""The real TensorRT-RTX builds every shipped graph for each of its GPUs. That needs no GPU."""

import inspect
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgefas.backends.tensorrt import cache, engines, shapes
from edgefas.backends.tensorrt.backend import VARIANTS
from edgefas.bundle import Bundle
from edgefas.graphs.networks import Network
from edgefas.pipeline.locator import Locator, plan_canvas
from tests.emulator import tensorrt as stand_in

GPUS = 75, 86, 89, 120
STARTER = Bundle.load()
OFFERED = [
    (index, variant)
    for index, stage in enumerate(STARTER.stages)
    for variant in VARIANTS.values()
    if variant in stage.description.corrections
]


@pytest.fixture
def rtx(monkeypatch):
    trt = pytest.importorskip("tensorrt_rtx")
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    return trt


def assert_builds(graph, profiles, gpus=GPUS):
    for sm in gpus:
        assert len(engines.build_plan(graph, profiles, sm)) > len(graph) / 5


@pytest.mark.parametrize(("index", "variant"), OFFERED)
def test_every_stage_builds(rtx, index, variant):
    if variant == VARIANTS["int8"] and rtx.__version__.startswith(("1.4", "1.5", "1.6")):
        pytest.skip("this TensorRT-RTX builds no INT8 convolution")
    stage = STARTER.stages[index]
    profiles = shapes.backbone_shapes(stage.description.views)
    # Each profile takes as long as a build of its own, so one GPU gets them all.
    graph = Network(stage.network).graph(variant)
    assert_builds(graph, profiles[:1], GPUS[1:])
    assert_builds(graph, profiles, GPUS[:1])
    assert_builds(Network(stage.network, mirror=True).graph(variant), profiles[:1], GPUS[:1])


@pytest.mark.parametrize("variant", ["fp16", "fp32"])
def test_the_locator_builds(rtx, variant):
    assert_builds(Locator.load().network.graph(variant), shapes.locator_shapes(640, 384))


@pytest.mark.parametrize("variant", ["fp16", "fp32"])
@pytest.mark.parametrize("name", ["face_detection_yunet_2023mar.onnx", "yunet_n_dynamic.onnx"])
def test_yunet_builds(rtx, shared, name, variant):
    graph = Locator.load(shared / "models" / name).network.graph(variant)
    assert_builds(graph, shapes.locator_shapes(640, 384)[:2], GPUS[:2])


@pytest.mark.filterwarnings("ignore:.*Timing cache:DeprecationWarning")
def test_the_calls_for_ordinary_tensorrt_are_valid(rtx, monkeypatch, tmp_path):
    """TensorRT-RTX still has the timing cache's calls, though they do nothing there."""
    monkeypatch.setenv("EDGEFAS_CACHE", str(tmp_path))
    monkeypatch.setattr(engines, "is_rtx", lambda: False)
    monkeypatch.setattr(cache, "cuda", lambda: type("Gpu", (), {"describe_device": dict}))
    for _ in range(2):
        assert_builds(Locator.load().network.graph("fp16"), [(1, 64, 64, 3)], [0])
    assert len(list(tmp_path.rglob("*.timings"))) == 1


def test_the_stand_in_has_no_call_that_tensorrt_lacks(rtx):
    classes = {n: c for n, c in inspect.getmembers(stand_in, inspect.isclass) if n[0] == "I"}
    enums = {
        n: vars(e) for n, e in vars(stand_in.Library).items() if type(e) is stand_in.SimpleNamespace
    }
    assert len(classes) > 5 and len(enums) > 5
    for name, members in (classes | enums).items():
        public = {each for each in (members if name in enums else dir(members)) if each[0] != "_"}
        assert public <= set(dir(getattr(rtx, name))), name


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
    assert shapes.engine_size(plan_canvas(*frame, 48)) == size


def size_for(frame, min_face_size):
    return shapes.engine_size(plan_canvas(*frame, min_face_size))


AHEAD = {n: {size_for(f, n) for f in shapes.frames_up_to_4k(n)} for n in (16, 24, 40, 48, 100)}


@pytest.mark.parametrize("frame", [(1440, 2560), (1536, 2048), (1920, 1920), (2160, 3840)])
def test_common_cameras_are_built_ahead_of_time(frame):
    assert {size_for(frame, 48), size_for(frame[::-1], 48)} <= AHEAD[48]


@settings(max_examples=500)
@given(st.integers(1, 3840), st.integers(1, 2160), st.sampled_from(list(AHEAD)))
def test_any_frame_up_to_4k_is_built_ahead_of_time(width, height, min_face_size):
    needed = {size_for(frame, min_face_size) for frame in ((width, height), (height, width))}
    assert needed <= AHEAD[min_face_size]
