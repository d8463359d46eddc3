import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.hard_faces import CONDITIONS, empty_rooms, moved
from edgefas import Detector, ModelError
from edgefas.backends.cpu import CpuLocator
from edgefas.backends.session import Session
from edgefas.pipeline.boxes import overlaps
from edgefas.pipeline.frames import as_frame
from edgefas.pipeline.locator import Locator, plan_canvas

YUNET = "models/face_detection_yunet_2023mar.onnx"
PORTRAIT_FACE = np.array([179, 63, 91, 113])  # by OpenCV's YuNet


def test_the_reference_frame_is_located_at_640_by_384():
    assert plan_canvas(1920, 1080, 48) == (640, 384, ((0, 640, 360),))


@given(st.integers(1, 32_768), st.integers(1, 2_400), st.integers(16, 400))
def test_a_canvas_holds_the_smallest_and_the_largest_face(width, height, min_face_size):
    canvas = plan_canvas(width, height, min_face_size)
    assert canvas.width % 32 == canvas.height % 32 == 0
    assert len(canvas.levels) <= 4
    assert (canvas.levels[0][1] + 0.5) / width * min_face_size >= 16
    assert min(canvas.levels[-1][1:]) <= 384


@pytest.mark.parametrize(
    ("size", "face_width"),
    [
        ((1920, 1080), 48),
        ((3840, 2160), 48),
        ((640, 480), 32),
        ((640, 480), 340),
        ((1920, 1080), 760),
        ((3000, 4000), 2000),
    ],
)
def test_small_and_huge_faces_are_found(detector, portrait, size, face_width):
    scale = face_width / PORTRAIT_FACE[2]
    shift = np.divide(size, 2) - scale * (PORTRAIT_FACE[:2] + PORTRAIT_FACE[2:] / 2)
    frame = cv2.warpAffine(portrait, np.column_stack([scale * np.eye(2), shift]), size)
    (face,) = detector.predict(frame)
    assert overlaps(np.array([face.box]), scale * PORTRAIT_FACE[None] + [*shift, 0, 0]) > 0.7
    assert (face.reason == "too_small") == (face_width < 48)


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("condition", CONDITIONS)
def test_hard_faces_are_found(detector, portrait, condition, side):
    picture, box = CONDITIONS[condition](portrait, PORTRAIT_FACE, side)
    (face,) = detector.predict(picture)
    assert overlaps(np.array([face.box]), box[None]) > 0.6


@pytest.mark.parametrize("degrees", [-45, -30, 30, 45])
@pytest.mark.parametrize("condition", ["plain", "medical mask"])
def test_the_landmarks_follow_a_tilt(detector, portrait, condition, degrees):
    def tilt_of(picture):
        (face,) = detector.predict(picture)
        across = np.subtract(face.landmarks[1], face.landmarks[0])
        return np.degrees(np.arctan2(across[1], across[0]))

    picture, box = CONDITIONS[condition](portrait, PORTRAIT_FACE, 1)
    # They fall short of a strong tilt, as the model card says.
    assert 0.5 < (tilt_of(moved(picture, box, degrees)[0]) - tilt_of(portrait)) / degrees < 1.25


def test_an_empty_room_has_no_face(detector, portrait):
    rooms = empty_rooms(portrait, PORTRAIT_FACE[None])
    assert [len(detector.predict(room)) for room in rooms] == [0, 0, 0]


def test_decoding_matches_opencvs_yunet(shared):
    locate = CpuLocator(Locator.load(shared / YUNET), 16)
    reference = cv2.FaceDetectorYN.create(str(shared / YUNET), "", (384, 256), 0.7, 0.3)
    total = 0
    for path in sorted((shared / "data/scenes/train/facemask").iterdir())[:12]:
        image = cv2.resize(cv2.imread(str(path)), (384, 256))
        expected = reference.detect(image)[1]
        expected = np.empty((0, 15)) if expected is None else expected
        np.testing.assert_allclose(locate(as_frame(image))[:, :15], expected, atol=0.02)
        total += len(expected)
    assert total > 12


@pytest.mark.parametrize("name", [None, YUNET])
def test_a_batch_is_not_merged_into_one_picture(request, portrait, name):
    session = Session(
        Locator.load(name and request.getfixturevalue("shared") / name).network, "fp32"
    )
    batch = np.array([portrait[:256, :320], portrait[256:, :320]])
    for together, alone in zip(session(batch), session(batch[1:]), strict=True):
        np.testing.assert_allclose(together[1:], alone, atol=1e-3)


def test_yunet_by_name_is_checked_by_its_hash(shared, monkeypatch, portrait):
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *name: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *name: shared / YUNET)
    (face,) = Detector(backend="cpu", locator="yunet").predict(portrait)
    assert overlaps(np.array([face.box]), PORTRAIT_FACE[None]) > 0.8
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *name: shared / "models/yunet_n_dynamic.onnx"
    )
    with pytest.raises(ModelError, match="checksum"):
        Locator.load("yunet")


def test_the_hub_is_asked_for_yunet_only_if_it_is_not_cached(shared, tmp_path, request):
    asked = []

    class EmptyHub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(404)

        do_GET = do_HEAD

    hub = HTTPServer(("127.0.0.1", 0), EmptyHub)
    threading.Thread(target=hub.serve_forever).start()
    request.addfinalizer(hub.server_close)
    request.addfinalizer(hub.shutdown)

    def load():
        program = "from edgefas.pipeline.locator import Locator; Locator.load('yunet')"
        settings = {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
        return subprocess.run([sys.executable, "-c", program], env=settings, capture_output=True)

    assert b"Cannot download YuNet" in load().stderr and asked
    asked.clear()
    repository, commit = tmp_path / "hub/models--opencv--face_detection_yunet", "a" * 40
    for folder in ("refs", f"snapshots/{commit}"):
        (repository / folder).mkdir(parents=True, exist_ok=True)
    (repository / "refs/main").write_text(commit)
    shutil.copy(shared / YUNET, repository / "snapshots" / commit)
    assert (load().returncode, asked) == (0, [])


def test_other_files_are_refused(detector, tmp_path):
    path = tmp_path / "file.onnx"
    for data, message in (
        (b"", "empty"),
        (b"some text", "not an ONNX"),
        (detector.bundle.network, "not a face locator"),
    ):
        path.write_bytes(data)
        with pytest.raises(ModelError, match=message):
            Locator.load(path)
