import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image

import edgefas
from edgefas.diagnostics.scenes import demo_portrait
from edgefas.gpu.runtime import cuda

BOX = (180, 62, 90, 112)


def test_a_real_portrait_is_live(detector, portrait):
    (face,) = detector.predict(portrait)
    assert (face.verdict, face.reason, face.nearest, face.is_live) == ("live", None, "live", True)
    assert f"{face.verdict}" == "live"
    assert face.confidence < 0 < np.log(2) <= face.uncertainty
    right_eye, left_eye, nose, *mouth = face.landmarks
    assert right_eye[0] < nose[0] < left_eye[0] and right_eye[1] < nose[1] < mouth[0][1]


def test_one_picture_in_any_form_has_one_result(detector, portrait):
    rgb = portrait[..., ::-1].copy()
    results = [
        detector.predict(f)
        for f in (demo_portrait(), str(demo_portrait()), Image.fromarray(rgb), rgb[..., ::-1])
    ]
    assert {*results, detector.predict(rgb, color="rgb")} == {detector.predict(portrait)}


@pytest.mark.parametrize("shape", [(480, 640, 3), (1, 1, 3), (1, 3000), (3000, 2, 1)])
def test_no_face_is_an_empty_prediction(detector, shape):
    assert list(detector.predict(np.full(shape, 90, np.uint8))) == []


def test_results_cannot_be_tested_for_truth(detector, portrait):
    prediction = detector.predict(portrait)
    for result in (prediction, prediction[0], prediction[:1], prediction[:0]):
        with pytest.raises(edgefas.Error, match="is_live"):
            bool(result)


def test_faces_come_largest_first(detector, portrait):
    small = cv2.copyMakeBorder(
        cv2.resize(portrait, None, fx=0.5, fy=0.5), 0, 256, 0, 0, cv2.BORDER_CONSTANT
    )
    large, other = detector.predict(np.hstack([small, portrait]))
    assert large.box[0] > 256 > other.box[0]


def test_given_boxes_keep_their_order(detector, portrait):
    boxes = [(3, 3, 9, 9), BOX, (900, 900, 99, 99), (-26, 149, 240, 240), *[BOX] * 9]
    faces = detector.predict(portrait, boxes=boxes)
    assert [face.box for face in faces] == boxes
    assert [face.reason for face in faces[:3]] == ["too_small", None, "out_of_frame"]
    assert faces[3].reason != "out_of_frame" and not faces[3].is_live
    assert faces[-1].live_probability == pytest.approx(faces[1].live_probability, abs=1e-5)
    assert faces[1].landmarks is None
    assert len(detector.predict(portrait, boxes=[])) == 0


@pytest.mark.parametrize(
    "boxes",
    [BOX, [(1, 2, 0, 5)], [(1, 2, -5, 5)], [(np.nan, 2, 5, 5)], [(1, 2, 3)], "box", [BOX] * 2000],
)
def test_bad_boxes(detector, portrait, boxes):
    with pytest.raises(edgefas.InputError, match=r"[Bb]ox"):
        detector.predict(portrait, boxes=boxes)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda image: image[..., 1], "monochrome"),
        (lambda image: image[..., 1:2], "monochrome"),
        (lambda image: image[..., [1, 1, 1]], "monochrome"),
        (lambda image: image // 10, "too_dark"),
        (lambda image: cv2.convertScaleAbs(image, alpha=4), "too_bright"),
        (lambda image: cv2.GaussianBlur(image, (0, 0), 5), "blurred"),
        (
            lambda image: (image + np.random.default_rng(0).normal(0, 20, image.shape)).clip(
                0, 255
            ),
            "noisy",
        ),
    ],
)
def test_a_poor_capture_is_uncertain_with_its_reason(detector, portrait, spoil, reason):
    at_a_door = cv2.resize(portrait, None, fx=1.5, fy=1.5)
    (face,) = detector.predict(spoil(at_a_door), [np.multiply(BOX, 1.5)])
    assert (face.verdict, face.reason) == ("uncertain", reason)


@pytest.mark.parametrize("width", [16, 32, 64, 128, 400])
def test_size_never_makes_a_live_face_a_spoof(detector, portrait, width):
    scale = width / BOX[2]
    frame = cv2.resize(portrait, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    (face,) = detector.predict(frame, [np.multiply(BOX, scale)])
    assert face.verdict != "spoof"
    assert (face.reason == "too_small") == (width < 48)


def test_batches_and_threads_give_the_serial_results(detector, scenes):
    frames = [scenes.frame(size, faces) for size in ("480p", "720p") for faces in (0, 1, 3, 9)]
    serial = [detector.predict(frame) for frame in frames]
    assert [len(prediction) for prediction in serial] == [0, 1, 3, 9] * 2
    assert detector.predict_batch(frames) == detector.predict_batch(iter(frames)) == serial
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(detector.predict, frames * 3)) == serial * 3
    for one in (frames[0], frames[0].transpose(2, 0, 1), "photo.jpg"):
        with pytest.raises(edgefas.InputError, match="list of frames"):
            detector.predict_batch(one)


def test_tta_is_the_mean_of_a_picture_and_its_mirror_image(detector, portrait):
    frame, box = portrait[:384, 64:448], (128, 64, 128, 128)  # the box is its own mirror image
    plain, mirrored = (detector.scores(f, [box])[0] for f in (frame, frame[:, ::-1]))
    (both,) = edgefas.Detector(backend="cpu", tta=True).scores(frame, [box])
    assert abs(plain.logit - mirrored.logit) > 0.02
    assert both.logit == pytest.approx((plain.logit + mirrored.logit) / 2, abs=0.01)
    assert both.distance == pytest.approx(plain.distance)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backend": "gpu"}, "backend is one of"),
        ({"model": "missing.edgefas"}, "No such file"),
        ({"model": __file__}, "not an edgefas bundle"),
        ({"model": 3}, "model is"),
        ({"locator": "missing.onnx"}, "No such file"),
        ({"min_face_size": float("nan")}, "min_face_size"),
        ({"threads": 0}, "threads"),
        ({"backend": "cpu", "precision": "fp16"}, "int8 or fp32"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(edgefas.Error, match=message):
        edgefas.Detector(**settings)


def test_without_a_gpu_auto_says_so_and_tensorrt_is_an_error(caplog):
    try:
        cuda()
    except edgefas.BackendError:
        with pytest.raises(edgefas.BackendError, match=r"No usable NVIDIA GPU|without CUDA"):
            edgefas.Detector(backend="tensorrt")
        with caplog.at_level("INFO", "edgefas"):
            assert edgefas.Detector().backend == "cpu"
        assert "Using the CPU back end" in caplog.text
    else:
        pytest.skip("needs a machine with no GPU")


def test_closing_twice_is_harmless(portrait):
    with edgefas.Detector(backend="cpu") as detector:
        assert len(detector.predict(portrait)) == 1
    detector.close()
    with pytest.raises(edgefas.Error, match="closed"):
        detector.predict(portrait)


def test_inference_imports_nothing_heavy_and_exits_cleanly():
    program = (
        "import edgefas, sys; edgefas.Detector(backend='cpu').predict(sys.argv[1]); "
        "print(*{'torch', 'tensorrt', 'tensorrt_rtx', 'cv2', 'scipy', 'ray', 'fastapi'}"
        " & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", program, demo_portrait()], capture_output=True)
    assert (done.returncode, done.stdout.strip()) == (0, b"")
