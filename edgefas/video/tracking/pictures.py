"""Keeps the best aligned picture of a track's face, for a face recogniser."""

import numpy as np
from numpy.typing import NDArray

from edgefas.alignment import align_face
from edgefas.detector import Detector
from edgefas.pipeline.frames import Color, Frame
from edgefas.results import Face
from edgefas.video.tracking.state import TrackState

_ENOUGH_PIXELS, _ENOUGH_SHARPNESS, _ENOUGH_BRIGHTNESS = 160, 0.45, 80
_MIN_GAIN = 1.03
"""A picture must be this much better to be worth cutting out."""


def _merit(face: Face) -> float:
    """Rate how useful a face is to a recogniser: large, sharp, well lit, whole and frontal."""
    quality = face.quality
    return (
        min(quality.size / _ENOUGH_PIXELS, 1)
        * min(quality.sharpness / _ENOUGH_SHARPNESS, 1)
        * min(quality.brightness / _ENOUGH_BRIGHTNESS, 1)
        * (1 - quality.glare)
        * quality.visible
        / (1 + 2 * abs(quality.turn or 0))
    )


class BestPicture:
    """Holds one track's picture, from the same unbroken run of live frames as its last renewal.

    Only a frame that made or kept the track live, and that the last stage confirmed, is used.
    After any break a track is renewed only by such a frame, so a live track always has a picture.

    Args:
        size: The picture's side, in pixels.
    """

    def __init__(self, size: int) -> None:
        self._size, self._merit, self._breaks = size, 0.0, -1
        self._pixels: NDArray[np.uint8] | None = None

    def copy(self) -> NDArray[np.uint8] | None:
        """Return a copy of the picture for the caller to keep or change, or None."""
        return None if self._pixels is None else self._pixels.copy()

    def update(self, track: TrackState, frame: Frame, color: Color, detector: Detector) -> None:
        """Consider the track's newest sighting.

        Args:
            track: The track, after this frame was added to it.
            frame: That frame.
            color: "rgb" for an RGB picture. Otherwise it is BGR.
            detector: The one that judged it.
        """
        liveness, face = track.liveness, track.last.face
        if liveness.live_face is None:  # It has not been live, or may now be another face.
            self._pixels = None
        elif liveness.live_face is face and detector.policy.is_confirmed(track.last.scores):
            merit = _merit(face)
            if liveness.breaks != self._breaks or merit > _MIN_GAIN * self._merit:
                self._pixels = align_face(
                    frame, face, self._size, color=color, locator=detector.locator
                )
                self._merit, self._breaks = merit, liveness.breaks
