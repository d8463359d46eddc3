"""Runs each of a bundle's stages on the same faces."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from edgefas._helpers.files import StrPath
from edgefas._helpers.progress import track
from edgefas.backends.cpu import CpuLocator
from edgefas.backends.session import Session
from edgefas.bundle import Bundle
from edgefas.data.faces import FaceViews, LocatedFace, cut_faces
from edgefas.data.media import read_sample
from edgefas.data.samples import Sample
from edgefas.fitting.features import FeatureTable
from edgefas.graphs.networks import Network
from edgefas.pipeline.frames import as_frame
from edgefas.pipeline.locator import Locator
from edgefas.pipeline.policy import MIN_FACE_SIZE
from edgefas.pipeline.views import Quality, Views


def first_cuts(
    bundle: Bundle, samples: Sequence[Sample], locator: StrPath | None = None
) -> Iterator[FaceViews]:
    """Find each sample's face, and cut out the first stage's views of it.

    Args:
        bundle: The model.
        samples: The pictures. Those with no face are skipped and reported.
        locator: A locator's ONNX file, or None for the built-in one.
    """
    locate = CpuLocator(Locator.load(locator), MIN_FACE_SIZE)
    return cut_faces(samples, bundle.description.views, locate)


def cut_again(face_views: Iterable[FaceViews], views: Views) -> Iterator[FaceViews]:
    """Cut the same faces to another stage's views.

    They keep the first stage's measures of quality, on which a Detector applies the gates. Only the
    surroundings are measured again, since they decide how many of the views count.

    Args:
        face_views: The faces as the first stage sees them. Their pictures are read again.
        views: The other stage's views.
    """
    for item in face_views:
        pixels, (own,) = views.cut(as_frame(read_sample(item.face.sample)), item.face.row[None])
        quality = Quality(*item.quality)._replace(surroundings=Quality(*own).surroundings)
        seen = 1 if item.face.sample.is_crop else views.seen(quality)
        yield FaceViews(replace(item.face, views=seen), pixels[:, 0], np.array(quality, np.float32))


def extract_features(
    bundle: Bundle, samples: Sequence[Sample], locator: StrPath | None = None
) -> FeatureTable:
    """Run every stage on every sample's face, in its stored precision.

    Args:
        bundle: The model.
        samples: The pictures. Those with no face are skipped and reported.
        locator: A locator's ONNX file, or None for the built-in one.

    Returns:
        The first stage's table, which holds the second's.

    Raises:
        InputError: No sample has a face.
    """
    sessions = [Session(Network(s.network), s.description.precision) for s in bundle.stages]
    first = FeatureTable.of(first_cuts(bundle, samples, locator), sessions[0])
    if bundle.second is None:
        return first
    faces = map(LocatedFace, first.samples, first.faces, first.views)
    found = [
        FaceViews(f, np.empty(0, np.uint8), q) for f, q in zip(faces, first.quality, strict=True)
    ]
    second_views = cut_again(track(found, "Second stage"), bundle.second.description.views)
    return replace(first, second=FeatureTable.of(second_views, sessions[1]))
