"""The ONNX kit gives a Detector's results, with no edgefas code in the loop."""

import json
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from edgefas import Detector
from edgefas.backends.tensorrt.library import library, logger, start
from edgefas.bundle import Bundle
from edgefas.diagnostics.scenes import demo_portrait
from edgefas.exporting.kit.deciding import REASONS, VERDICTS
from edgefas.exporting.kit.writing import Kit
from edgefas.exporting.standalone import INPUTS
from edgefas.pipeline.boxes import faces_from_boxes
from edgefas.pipeline.frames import as_frame
from edgefas.pipeline.locator import Locator
from tests.test_refit import with_refit
from tests.toy_stages import TOY, two_stages, with_limits

BOX = (180, 62, 90, 112)


def runner(graph):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)
    names = [output.name for output in session.get_outputs()]
    return lambda **inputs: dict(zip(names, session.run(None, inputs), strict=True))


def outcomes(found):
    codes = zip(found["verdict"], found["reason"], strict=True)
    return [(VERDICTS[verdict], REASONS[reason]) for verdict, reason in codes]


def assert_same(kit, found, faces):
    assert outcomes(found) == [(face.verdict, face.reason) for face in faces]
    names = [*kit.settings()["gaussians"], None]
    assert [names[index] for index in found["nearest"]] == [face.nearest for face in faces]
    for name in ("live_probability", "confidence", "uncertainty"):
        assert found[name] == pytest.approx([getattr(f, name) for f in faces], rel=0.03, abs=0.01)


def assert_same_pipeline(bundle, frames, locator=None, variant=None, **settings):
    precision = "fp32" if variant == "fp32" else None
    detector = Detector(bundle, "cpu", locator=locator, precision=precision, threads=1, **settings)
    kit = Kit(bundle, detector.locator, variant, **settings)
    run, seen = runner(kit.pipeline()), []
    for frame in frames:
        found, faces = run(frame=np.ascontiguousarray(frame)), detector.predict(frame)
        assert_same(kit, found, faces)
        for index, face in enumerate(faces):
            assert found["box"][index] == pytest.approx(face.box, abs=0.5)
            assert found["landmarks"][index] == pytest.approx(np.ravel(face.landmarks), abs=0.5)
            quality = [getattr(face.quality, name) for name in kit.settings()["quality"]]
            assert found["quality"][index] == pytest.approx(quality, rel=0.01, abs=1e-3)
        seen.append([face.reason or face.verdict for face in faces])
    return seen


def by_parts(kit, frame, boxes, given=None):
    """Run every stage on every face, as a server that cannot branch does."""
    found, sizes = {}, np.array([frame.shape[1::-1]] * len(boxes), np.float32)
    for index, stage in enumerate(kit.bundle.stages):
        pixels, _ = stage.description.views.cut(as_frame(frame), faces_from_boxes(boxes))
        inputs = dict(zip(INPUTS, pixels, strict=False)) | {k: found[k] for k in ["state"][:index]}
        inputs |= {"box": np.array(given or boxes, np.float32), "frame_size": sizes}
        found = runner(kit.stage_part(index))(**inputs)
    return found


@pytest.fixture(scope="module")
def frames(portrait):
    near = portrait[:256, 100:356]
    striped = near.copy()
    striped[np.arange(256) % 16 < 5, :, 0] = 255
    return [near, striped, portrait[50:190, 160:290]]


def test_the_example_gives_the_starters_verdicts(
    cli, detector, portrait, tmp_path, monkeypatch, capsys
):
    done = cli("export", "--kit", tmp_path, "--json")
    assert {Path(record["kit"]) for record in done.records} == set(tmp_path.iterdir())
    for path in tmp_path.glob("*.onnx"):
        assert [opset.domain for opset in onnx.load(path).opset_import] == [""]
    # The second stage decides a face that has no surroundings.
    cv2.imwrite(crop := str(tmp_path / "crop.png"), portrait[50:190, 160:290])
    assert detector.scores(crop)[0].second
    photos = str(demo_portrait()), crop
    monkeypatch.setattr(sys, "argv", ["onnx_kit.py", str(tmp_path), *photos])
    monkeypatch.setitem(sys.modules, "edgefas", None)
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "onnx_kit.py"))
    assert [line.partition(" [")[0] for line in capsys.readouterr().out.splitlines()] == [
        f"{path} {face.verdict} {face.reason}" for path in photos for face in detector.predict(path)
    ]


def test_a_version_1_bundle_on_frames_of_every_kind(frames, portrait):
    near = frames[0]
    crowd = np.hstack([cv2.resize(near, (side, 256)) for side in (200, 300, 250)])
    seen = assert_same_pipeline(
        Bundle.load(TOY),
        [
            *frames,
            crowd,
            cv2.resize(portrait[40:220, 130:330], (1601, 1441)),  # only the second level finds it
            cv2.resize(near, None, fx=0.35, fy=0.35),
            near // 10,
            near[..., [1, 1, 1]],
            np.zeros((90, 700, 3), np.uint8),
            near[:1, :1],
        ],
    )
    assert list(map(len, seen)) == [1, 1, 1, 3, 1, 1, 1, 1, 0, 0]
    assert seen[5:8] == [["too_small"], ["too_dark"], ["monochrome"]]


@pytest.mark.parametrize(
    ("settings", "variant"),
    [
        ({"strictness": "strict"}, None),
        ({"strictness": "lenient", "min_face_size": 20}, "fp32"),
    ],
)
def test_a_calibrated_bundle_with_two_stages(cascade, frames, settings, variant):
    first, second = map(with_refit, cascade.stages, (1, 2))
    second = with_limits(second, first_stage_share=0.3, slope=0.2, offset=1)
    assert all(
        assert_same_pipeline(replace(first, second=second), frames, None, variant, **settings)
    )


def test_aligned_views_and_a_model_with_one_view(frames):
    toy = Bundle.load(TOY)
    described = toy.description.model_dump(
        include={"thresholds", "typical_distance", "known_attacks"}
    )
    corrections = {
        name: c.model_copy(
            update={"logit_shift": c.logit_shift[:1], "distance_scale": c.distance_scale[:1]}
        )
        for name, c in toy.description.corrections.items()
    }
    views = {"size": 32, "context": None, "align": True}
    alone = toy.changed(
        views=views, corrections=corrections, **{k: v[:1] for k, v in described.items()}
    )
    tilted = cv2.warpAffine(frames[0], cv2.getRotationMatrix2D((128, 128), 20, 1), (256, 256))
    assert all(
        assert_same_pipeline(replace(alone, gaussians=toy.gaussians[:1]), [tilted, frames[2]])
    )


@pytest.mark.parametrize("variant", ["int8", "int8-arm"])
def test_yunet(shared, frames, variant):
    yunet = next((shared / "models").rglob("face_detection_yunet_2023mar.onnx"))
    assert all(assert_same_pipeline(Bundle.load(TOY), frames[:1], yunet, variant))


@pytest.mark.parametrize(
    ("limits", "gates", "strictness", "expected"),
    [
        ({}, {}, "balanced", "live"),
        ({"strict_margin": 99}, {}, "strict", "ambiguous"),
        ({"live_logit": 50, "lenient_margin": 99}, {}, "lenient", "live"),
        ({"min_face_logit": 50}, {}, "balanced", "ambiguous"),
        ({"max_distance": 1}, {}, "balanced", "unfamiliar"),
        ({"live_logit": 50, "spoof_logit": 50}, {}, "balanced", "spoof"),
        (
            {"live_logit": 50, "spoof_logit": 50},
            {"max_glare_to_accuse": -1},
            "balanced",
            "too_bright",
        ),
        (
            {"live_logit": 50, "spoof_logit": 50},
            {"min_sharpness_to_accuse": 9},
            "balanced",
            "blurred",
        ),
        ({}, {"max_glare": -1}, "balanced", "too_bright"),
        ({}, {"max_noise": -1}, "balanced", "noisy"),
        ({}, {"min_sharpness": 9}, "balanced", "blurred"),
    ],
)
def test_each_rule_in_the_parts(two_stage_bundle, portrait, limits, gates, strictness, expected):
    first, second = two_stage_bundle.stages
    first = first.changed(gates=first.description.gates.model_copy(update=gates))
    second = with_limits(second, **{"max_distance": 1e6} | limits)
    kit = Kit(replace(first, second=second), Locator.load(), strictness=strictness)
    boxes = [BOX, (-70, 62, 90, 112), (210, 90, 30, 30)]
    faces = Detector(kit.bundle, "cpu", strictness=strictness).predict(portrait, boxes)
    assert [f.reason or f.verdict for f in faces] == [expected, "out_of_frame", "too_small"]
    assert_same(kit, by_parts(kit, portrait, boxes), faces)


def test_an_attack_gaussian_or_a_first_stages_spoof_is_never_live(two_stage_bundle, portrait):
    first, second = (with_limits(stage, max_distance=1e6) for stage in two_stage_bundle.stages)
    names = [name.model_copy(update={"live": False}) for name in second.description.gaussians]
    for bundle, expected in (
        (replace(first, second=second), "live"),
        (replace(first, second=second.changed(gaussians=names)), "uncertain"),
        (replace(with_limits(first, spoof_logit=1000), second=second), "spoof"),
    ):
        assert outcomes(by_parts(Kit(bundle, Locator.load()), portrait, [BOX]))[0][0] == expected


@pytest.mark.parametrize(
    ("output", "factor"), [("features", np.nan), ("head", np.nan), ("head", np.inf)]
)
def test_a_broken_network_is_never_live(frames, output, factor):
    sound = two_stages()
    model = onnx.load_model_from_string(sound.second.network)
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = ["sound" if name == output else name for name in names]
    model.graph.initializer.append(numpy_helper.from_array(np.float32(factor), "factor"))
    model.graph.node.append(helper.make_node("Mul", ["sound", "factor"], [output]))
    broken = replace(sound, second=replace(sound.second, network=model.SerializeToString()))
    assert assert_same_pipeline(broken, frames[:1]) == [["invalid_score"]]


def test_a_box_that_is_not_finite_or_is_empty_is_never_live(portrait):
    bad = [(*BOX[:i], value, *BOX[i + 1 :]) for i in range(4) for value in (np.nan, np.inf)]
    given = [BOX, *bad, (180, 62, 0, 0), (270, 174, -90, -112)]
    kit = Kit(with_limits(Bundle.load(TOY), max_distance=1e6), Locator.load())
    found = by_parts(kit, portrait, [BOX] * len(given), given)
    assert [verdict for verdict, _ in outcomes(found)] == ["live"] + ["uncertain"] * 10


def test_the_locator_alone_gives_boxes_in_its_inputs_pixels(frames):
    detector, near = Detector(TOY, "cpu"), frames[0]
    found = runner(Kit(detector.bundle, detector.locator).locator_part())(
        pixels=np.stack([near, near * 0])
    )
    (face,) = detector.predict(near)
    best = found["box"][0][found["score"][0] == found["score"][0].max()]
    assert np.abs(best - face.box).max(1).min() < 0.01
    assert not found["score"][1].any()


def test_the_files_are_valid_and_tensorrt_reads_the_parts(cli, cascade, tmp_path):
    cascade.save(model := tmp_path / "two.edgefas")
    options = "--variant", "INT8-TensorRT", "--strictness", "strict", "--min-face-size", 64
    assert cli("export", "--model", model, "--kit", tmp_path, *options).status == 0
    settings = json.loads((tmp_path / "kit.json").read_text())
    assert [stage["variant"] for stage in settings["stages"]] == ["int8-tensorrt", "fp16"]
    live_logits = [s["thresholds"]["face-and-context"]["live_logit"] for s in settings["stages"]]
    assert live_logits == [3.75, cascade.second.description.thresholds[1].live_logit + 1]
    assert settings["min_face_size"] == 64
    # Compiled programs hold these codes, so they never change.
    assert settings["verdicts"] == ["uncertain", "live", "spoof"]
    assert " ".join(map(str, settings["reasons"])) == (
        "None out_of_frame too_small too_dark too_bright monochrome blurred noisy invalid_score "
        "unfamiliar ambiguous"
    )
    for path in tmp_path.glob("*.onnx"):
        onnx.checker.check_model(path, full_check=True)
    pytest.importorskip("tensorrt_rtx")
    trt = library()
    builder = start(trt, "Builder")
    for name in ("locator", "first", "second"):
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, logger(trt))
        assert parser.parse((tmp_path / f"{name}.onnx").read_bytes()), parser.get_error(0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--kit kit --variant int4", "variants are int8"),
        ("--kit kit --min-face-size nan", "16 pixels or more"),
        ("--onnx kit --strictness strict", "Give --kit too"),
        ("--kit .", "locator.onnx exists and is not part of a kit"),
    ],
)
def test_bad_input(cli, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    Path("locator.onnx").write_text("mine")
    done = cli("export", "--model", TOY, *options.split())
    assert done.status == 2 and message in " ".join(done.err.split())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
