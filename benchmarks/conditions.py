"""Ordinary ways in which a camera's picture differs from the data's, for benchmarks and tests."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import av
import cv2
import numpy as np

from edgefas import Detector, Face
from edgefas.augmentation import camera
from edgefas.augmentation.patches import Patch
from edgefas.augmentation.synthetic import SYNTHETIC_LABELS, recapture
from edgefas.data.media import read_sample
from edgefas.data.samples import Sample
from edgefas.evaluation.judging import labelled_scores
from edgefas.pipeline.boxes import BOX, faces_from_boxes
from edgefas.training import variety

Condition = Callable[[Patch, np.random.Generator], Patch]


def _on_pixels(change: Callable[[camera.Image, np.random.Generator], camera.Image]) -> Condition:
    return lambda patch, rng: Patch(change(patch.image, rng), patch.face)


def _coarse_h264(image: camera.Image, rng: np.random.Generator) -> camera.Image:
    """One frame at a quantiser of 38, as a camera that is short of bits sends it."""
    even = np.ascontiguousarray(image[: len(image) // 2 * 2, : image.shape[1] // 2 * 2])
    file = io.BytesIO()
    with av.open(file, "w", "h264") as video:
        stream = video.add_stream("libx264", 25, {"qp": "38", "preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = even.shape[:2]
        video.mux([*stream.encode(av.VideoFrame.from_ndarray(even, "bgr24")), *stream.encode()])
    with av.open(io.BytesIO(file.getvalue()), "r", "h264") as video:
        return next(video.decode(video=0)).to_ndarray(format="bgr24")


def _recaptured(patch: Patch, rng: np.random.Generator) -> Patch:
    label = str(rng.choice(SYNTHETIC_LABELS))
    return recapture(patch.around(1.5), label, patch.image[::-1], None, rng)


CONDITIONS: dict[str, Condition] = {
    "tilted 30 degrees": lambda patch, rng: patch.turned(rng.choice([-30, 30])),
    "squeezed to half": lambda patch, rng: patch.squeezed(0.5),
    "low bit rate": _on_pixels(_coarse_h264),
    "face of 56 px": lambda patch, rng: patch.at_most(56),
    "blurred": _on_pixels(lambda image, rng: cv2.GaussianBlur(image, (0, 0), 3)),
    "noisy": _on_pixels(lambda image, rng: camera.add_noise(image, rng, 20)),
    "tinted infrared": _on_pixels(camera.infrared),
    "side light": variety.side_light,
    "striped clothes": variety.striped_clothes,
    "door or window": variety.frame_behind_head,
    "medical mask": variety.medical_mask,
    "selfie framing": lambda patch, rng: patch.around(np.array([0.3, 0.5, 0.3, 0.7])),
}
"""A live face stays live under these, and an attack stays an attack."""

CUTS: dict[str, Condition] = {
    f"cut to a margin of {margin}": lambda patch, rng, margin=margin: patch.around(margin)  # type: ignore[misc]
    for margin in (0, 0.15, 0.3)
}
"""These hide a real attack's edge."""

RECAPTURED: Condition = _recaptured
"""This makes a live face into an attack that shows no edge."""


def changed(samples: Sequence[Sample], condition: Condition) -> Iterator[tuple[Sample, Patch]]:
    """Each sample under the condition, with its box moved to suit. The result is seeded."""
    rng = np.random.default_rng(0)
    for sample in samples:
        assert sample.box
        patch = condition(Patch(read_sample(sample), faces_from_boxes([sample.box])[0]), rng)
        yield replace(sample, box=tuple(patch.face[BOX].tolist())), patch


def judged(
    detector: Detector, samples: Sequence[Sample], condition: Condition, as_boxes: bool = False
) -> list[Face | None]:
    """The verdicts under a condition; None where the locator misses the face.

    With `as_boxes` the locator is not used, so that a missed face cannot flatter the model.
    """
    found = (
        labelled_scores(detector, replace(sample, is_crop=as_boxes), patch.image)
        for sample, patch in changed(samples, condition)
    )
    return [None if item is None else detector.policy.judge(item) for item in found]
