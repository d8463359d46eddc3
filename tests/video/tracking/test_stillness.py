"""A living face counts as moving at any bit rate, and a still picture at none."""

import cv2
import numpy as np
import pytest

from edgefas.gpu.arrays import DeviceView
from edgefas.pipeline.frames import as_frame
from edgefas.video.tracking.stillness import Stillness
from tests.video import rig
from tests.video.rig import frames_of, tracks_of

BOX = 180, 62, 90, 112
CAMERA = {"preset": "veryfast", "tune": "zerolatency", "g": "60"}


def moved(images, place=np.asarray):
    stillness = Stillness()
    for index, image in enumerate(images):
        stillness.update(as_frame(place(image)), BOX, index / 10)
    return stillness.moved_at > 0


def shifted(image, pixels):
    return cv2.warpAffine(image, np.array([[1, 0, pixels], [0, 1, 0.0]]), image.shape[1::-1])


def recompressed(image, quality):
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1)


@pytest.mark.parametrize(
    "change",
    [
        lambda image, n: cv2.convertScaleAbs(image, alpha=1 - n % 3 / 10, beta=n),
        lambda image, n: cv2.add(
            image, np.random.default_rng(n).normal(0, 8, image.shape), dtype=0
        ),
        lambda image, n: recompressed(image, 10 + n % 4 * 20),
        lambda image, n: cv2.GaussianBlur(image, (0, 0), 0.3 + n % 3),
        lambda image, n: shifted(image, 9 * (n > 5)),
        lambda image, n: image[: 150 + n],
    ],
    ids=["exposure", "noise", "quality", "focus", "one cut", "size"],
)
def test_a_change_that_is_not_movement(portrait, change):
    assert not moved(change(portrait, n) for n in range(20))


def test_a_drift_of_one_pixel_a_second_is_movement(portrait):
    assert moved(shifted(portrait, n / 10) for n in range(12))


def test_stillness_is_the_same_on_the_gpu(gpu, portrait):
    assert moved([shifted(portrait, n / 10) for n in range(12)], DeviceView.from_host)
    assert not moved([portrait] * 4, DeviceView.from_host)


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_frozen_feed_is_not_a_live_person(tmp_path, clip, detector, codec):
    moving = frames_of(clip)[:30]
    for name, frames in (("a.mp4", moving[:1] * 70), ("b.mp4", moving + moving[-1:] * 70)):
        path = rig.write_video(tmp_path / name, frames, codec=codec, g="30", b="256k")
        events, frozen_at = tracks_of(path, detector), (len(frames) - 70) / 30
        ends = [e.position + e.valid_until - e.time for e in events if e.verdict == "live"]
        assert bool(ends) == bool(frozen_at) and max(ends, default=0) <= frozen_at + 1.1
        assert events[-2].reason == "frozen"


@pytest.mark.parametrize(("scale", "quality"), [(1, {"b": "512k"}), (0.5, {"crf": "23"})])
def test_compression_is_not_a_frozen_feed(shared, tmp_path, detector, scale, quality):
    original = shared / "data/video/door_live.mp4"
    frames = [cv2.resize(frame, None, fx=scale, fy=scale) for frame in frames_of(original, 75)]
    events = tracks_of(rig.write_video(tmp_path / "a.mp4", frames, **CAMERA, **quality), detector)
    ours, best = (
        next(event.position for event in some if event.verdict == "live")
        for some in (events, tracks_of(original, detector))
    )
    assert ours <= best + 0.2 and "frozen" not in {event.reason for event in events}
    still = rig.write_video(tmp_path / "b.mp4", frames[:1] * 65, **CAMERA, **quality)
    assert "live" not in {event.verdict for event in tracks_of(still, detector)}
