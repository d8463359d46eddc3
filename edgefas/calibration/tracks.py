"""Groups faces into tracks and splits data by track, since a track's frames are not independent."""

import numpy as np
from numpy.typing import NDArray

from edgefas.fitting.features import FeatureTable


def number_tracks(table: FeatureTable) -> NDArray[np.intp]:
    """Return a track number for each face in `table`.

    A track is a named subject, else a video, else a folder of pictures. Nothing in the pictures
    proves that two faces are independent, so only the user can say so.
    """
    keys = [
        (s.source, s.label, s.subject if s.has_subject or s.position is not None else s.path.parent)
        for s in table.samples
    ]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return np.array([numbers[key] for key in keys], np.intp)


def set_aside(
    labels: NDArray[np.str_], tracks: NDArray[np.intp], share: float
) -> NDArray[np.bool_]:
    """Choose a share of each label's tracks, the same at every call.

    Where a label has too few tracks, that share of each one's last frames is chosen instead.

    Args:
        labels: Each face's label.
        tracks: Each face's track.
        share: The share to choose, from 0 to 1.

    Returns:
        Whether each face was chosen.
    """
    aside = np.zeros(len(tracks), bool)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        own = np.random.default_rng(0).permutation(np.unique(tracks[rows]))
        if wanted := int(share * len(own)):
            aside[rows] = np.isin(tracks[rows], own[:wanted])
        else:
            for frames in (rows[tracks[rows] == track] for track in own):
                aside[frames[len(frames) - int(share * len(frames)) :]] = True
    return aside
