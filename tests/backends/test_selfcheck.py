"""Each step of the GPU path is broken in the emulator, and the start must name it."""

import re
from dataclasses import replace

import numpy as np
import pytest

import edgefas
from edgefas.backends.tensorrt import selfcheck
from edgefas.bundle import Bundle
from edgefas.gpu.runtime import cuda
from edgefas.graphs.networks import NOT_MASK_LOGIT
from edgefas.pipeline.views import Views
from tests.toy_stages import TOY


def spoil(monkeypatch, owner, call, address, value):
    """After each such call, the same stream writes `value` where one of its arguments points."""
    real, wrong = getattr(owner, call), edgefas.pinned_empty(value.shape, value.dtype)
    wrong[...] = value

    def spoiled(*arguments):
        real(*arguments)
        cuda().copy(arguments[address], wrong.ctypes.data, wrong.nbytes, arguments[-1])

    monkeypatch.setattr(owner, call, spoiled)


def shift(trt, output, columns, amount, when=lambda precision, values: True):
    def after_run(precision, outputs):
        if output in outputs and when(precision, outputs[output]):
            outputs[output][..., columns] += amount

    trt.after_run = after_run


def drop_faces(monkeypatch):
    real = cuda().find_faces
    monkeypatch.setattr(cuda(), "find_faces", lambda *call: real(*call[:5], 0.99, *call[6:]))


BRIGHT, ONE = np.full(3, 255, np.uint8), np.ones(1, np.float32)
FAULTS = {
    "resize": lambda trt, patch: spoil(patch, cuda(), "draw_levels", -2, BRIGHT),
    "locator/scores": lambda trt, patch: shift(trt, "cls_16", 0, 0.05),
    "locator/landmarks": lambda trt, patch: shift(trt, "kps_32", 9, 0.2),
    "decoding/lost faces": lambda trt, patch: drop_faces(patch),
    "decoding/moved face": lambda trt, patch: spoil(patch, cuda(), "find_faces", -3, ONE),
    "views": lambda trt, patch: spoil(patch, cuda(), "cut_views", -3, BRIGHT),
    "quality": lambda trt, patch: spoil(patch, cuda(), "cut_views", -2, ONE),
    "backbone/logit": lambda trt, patch: shift(trt, "head", 0, 0.1),
    "backbone/variance": lambda trt, patch: shift(trt, "head", 1, np.inf),
    "backbone/NaN": lambda trt, patch: shift(trt, "features", 3, np.nan),
    "backbone/features": lambda trt, patch: shift(trt, "features", slice(None), 0.2),
    "backbone/a crowd alone": lambda trt, patch: shift(
        trt, "head", 0, 0.1, lambda _, values: len(values) == 32
    ),
    "distances": lambda trt, patch: spoil(patch, cuda().Mahalanobis, "score", -3, ONE),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_step_is_named(emulate, monkeypatch, fault):
    FAULTS[fault](emulate(), monkeypatch)
    step = fault.partition("/")[0]
    with pytest.raises(edgefas.BackendError, match=f"self-check at the {step} step"):
        edgefas.Detector(TOY, "tensorrt", precision="fp32")


def test_auto_then_uses_the_cpu_and_says_why(emulate, caplog):
    shift(emulate(), "head", 0, 1.0)
    assert edgefas.Detector(TOY).backend == "cpu"
    (warning,) = (r for r in caplog.records if r.message.startswith("Using the CPU back end"))
    assert warning.levelname == "WARNING" and "backbone step (first stage" in warning.message


def test_the_second_stages_mask_logit_is_checked(emulate, two_stage_bundle):
    shift(emulate(), "head", slice(NOT_MASK_LOGIT, None), 0.1)
    with pytest.raises(edgefas.BackendError, match=r"backbone step \(second stage.*logits"):
        edgefas.Detector(two_stage_bundle, "tensorrt")


def test_a_network_that_is_not_the_exported_one_is_refused(emulate):
    emulate()
    bundle = Bundle.load(TOY)
    with pytest.raises(edgefas.BackendError, match="the bundle's reference outputs"):
        edgefas.Detector(replace(bundle, golden_outputs=bundle.golden_outputs[::-1]), "tensorrt")


def test_fp32_stands_in_for_an_fp16_that_fails(emulate, two_stage_bundle, caplog):
    def after_run(precision, outputs):
        for values in outputs.values() if precision == "fp16" else ():
            values[...] = np.nan

    emulate().after_run = after_run
    backend = edgefas.Detector(two_stage_bundle).runner
    assert (backend.locator.engine.variant, *backend.variants) == ("fp32",) * 3
    assert caplog.text.count("Trying fp32 in place of fp16") == 3


def test_the_references_are_computed_once(emulate, monkeypatch):
    emulate()
    edgefas.Detector(TOY, "tensorrt")
    monkeypatch.setattr("edgefas.backends.session.Session", None)
    assert edgefas.Detector(TOY, "tensorrt").backend == "tensorrt"


def test_aligned_views_and_another_locator_pass(emulate, shared):
    emulate()
    bundle = Bundle.load(TOY)
    views = Views(**bundle.description.views.model_dump() | {"align": True})
    locator = shared / "models" / "face_detection_yunet_2023mar.onnx"
    assert edgefas.Detector(bundle.changed(views=views), locator=locator).backend == "tensorrt"


def test_the_decoder_is_given_faces_of_which_some_are_hidden(emulate):
    emulate()
    setup = edgefas.backends.base.Setup(
        Bundle.load(TOY), edgefas.pipeline.locator.Locator.load(), 48
    )
    check = selfcheck.LocatorCheck(setup, "fp32", (640, 384))
    faces = edgefas._cpu.find_faces(*check._job, check._synthetic_outputs(), 0.7, 100)
    assert 8 < len(faces) < 40


def test_the_doctor_reports_every_precision_and_both_stages(
    emulate, cli, two_stage_bundle, tmp_path, monkeypatch
):
    monkeypatch.setenv("EMULATE_INTEGRATED_GPU", "1")
    monkeypatch.setattr("edgefas.diagnostics.gpu_report.SECONDS", 0)
    shift(emulate(), "head", 0, 1, lambda precision, _: precision == "int8")
    two_stage_bundle.save(model := tmp_path / "two.edgefas")
    done = cli("doctor", "--gpu", "--model", model, "--json")
    rows = {record["part"]: record for record in done.records}
    assert done.status == 0 and rows["default"]["detail"].startswith("fp16 and then fp16")
    assert [rows[name]["ok"] for name in ("int8", "fp16", "fp32")] == [False, True, True]
    assert "backbone step" in rows["int8"]["detail"]
    assert re.search(r"pinned but copied [\d.]+ ms.*second stage on 1", rows["fp16"]["detail"])
    for engine in ("locator for 640 x 384", "first stage", "second stage"):
        assert re.match(
            r"built in [\d.]+ s.* MB; in CUDA graphs", rows[f"{engine}, fp32"]["detail"]
        )
    steps = {part.strip() for part in rows if part.startswith(" ")}
    assert steps == {fault.partition("/")[0] for fault in FAULTS}


def test_the_doctor_fails_where_no_precision_works(emulate, cli):
    emulate().can_build = lambda precision, shapes: False
    done = cli("doctor", "--gpu", "--model", TOY)
    assert done.status == 3 and re.search(r"default +no .*could not build", done.out)
