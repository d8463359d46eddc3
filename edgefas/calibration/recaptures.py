"""Turns a site's live faces into synthetic prints and replays.

They show the same people, room and camera as the live faces. So a model that is fitted against them
cannot learn that this room means live. Their pictures exist only in memory.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from edgefas._helpers.progress import track
from edgefas.augmentation import camera
from edgefas.augmentation.patches import Patch
from edgefas.augmentation.synthetic import SYNTHETIC_LABELS, recapture
from edgefas.data.faces import FaceViews, cut_face
from edgefas.data.media import read_sample
from edgefas.fitting.features import FeatureTable
from edgefas.fitting.stages import Networks
from edgefas.pipeline.frames import Frame, as_frame
from edgefas.pipeline.views import Views

_MAX_FACE_SIZE = 128
_USUAL_MARGIN = 0.8
"""The face sizes that a context view shows beside the face, where a reach of 1 suits it."""
_NO_EDGE_SHARE = 0.25
_REPLAY_SHARE = 0.7


def _recaptured(faces: FeatureTable, views: Views) -> Iterator[tuple[FaceViews, Frame]]:
    rng, margin = np.random.default_rng(0), max(((views.context or 1) - 1) / 2, _USUAL_MARGIN)
    read = lru_cache(maxsize=1)(read_sample)  # One picture may give several attacks in a row.
    rows = list(zip(faces.samples, faces.faces, strict=True))
    for sample, face in track(rows, "Making recaptures"):
        picture = read(sample)
        patch = Patch(picture, face).around(margin + 0.2).at_most(_MAX_FACE_SIZE)
        label = SYNTHETIC_LABELS[int(rng.random() < _REPLAY_SHARE)]
        has_edge = rng.random() >= _NO_EDGE_SHARE and not sample.is_crop
        attack = recapture(patch, label, picture, margin / _USUAL_MARGIN if has_edge else None, rng)
        # A real camera compresses an attack's traces too.
        frame = as_frame(camera.compress(attack.image, int(rng.integers(60, 95))))
        yield cut_face(replace(sample, label=label), frame, attack.face, views), frame


def make_recaptures(networks: Networks, faces: FeatureTable) -> FeatureTable:
    """Make a print or a replay of each face, and run the networks on it.

    Args:
        networks: The model's networks.
        faces: Live faces, in the order of their footage. Their pictures are read again.

    Returns:
        The attacks, which are the same at every call.

    Raises:
        InputError: There is no face, or a picture can no longer be read.
    """
    return networks.table(_recaptured(faces, networks.views))
