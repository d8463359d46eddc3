"""Runs each of a bundle's stages on the same faces."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from edgefas._helpers.files import StrPath
from edgefas.backends.cpu import CpuLocator
from edgefas.backends.session import Session
from edgefas.bundle import Bundle
from edgefas.data.faces import FaceViews, cut_face, cut_faces, faces_in_frames
from edgefas.data.media import read_sample
from edgefas.data.samples import Sample
from edgefas.fitting.features import FeatureTable, TableBuilder
from edgefas.graphs.networks import Network
from edgefas.pipeline.frames import Frame, as_frame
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
        yield _cut_to(views, item, as_frame(read_sample(item.face.sample)))


def _cut_to(views: Views, item: FaceViews, frame: Frame) -> FaceViews:
    own = cut_face(item.face.sample, frame, item.face.row, views)
    quality = Quality(*item.quality)._replace(surroundings=Quality(*own.quality).surroundings)
    return own._replace(quality=np.array(quality, np.float32))


class Networks:
    """A bundle's networks, loaded in their stored precision.

    Args:
        bundle: The model.

    Attributes:
        views: The first stage's views.

    Raises:
        ModelError: A network cannot be loaded.
    """

    def __init__(self, bundle: Bundle) -> None:
        self.views, *self._later_views = (stage.description.views for stage in bundle.stages)
        self._sessions = [
            Session(Network(stage.network), stage.description.precision) for stage in bundle.stages
        ]

    def table(self, faces: Iterable[tuple[FaceViews, Frame]]) -> FeatureTable:
        """Run every stage on every face.

        Args:
            faces: Each face as the first stage sees it, with its frame.

        Returns:
            The first stage's table, which holds the second's.

        Raises:
            InputError: There is no face.
        """
        first, *later = map(TableBuilder, self._sessions)
        for item, frame in faces:
            first.add(item)
            for builder, views in zip(later, self._later_views, strict=True):
                builder.add(_cut_to(views, item, frame))
        return replace(first.table(), second=later[0].table() if later else None)

    def extract(
        self, samples: Sequence[Sample], locator: StrPath | None = None, every_face: bool = False
    ) -> FeatureTable:
        """Do what `extract_features` does, with the same arguments, result and errors."""
        locate = CpuLocator(Locator.load(locator), MIN_FACE_SIZE)
        return self.table(faces_in_frames(samples, self.views, locate, every_face))


def extract_features(
    bundle: Bundle,
    samples: Sequence[Sample],
    locator: StrPath | None = None,
    every_face: bool = False,
) -> FeatureTable:
    """Run every stage on every sample's face, in its stored precision.

    Args:
        bundle: The model.
        samples: The pictures. Those with no face are skipped and reported.
        locator: A locator's ONNX file, or None for the built-in one.
        every_face: Take all faces of a live sample that has no box, not only the largest.

    Returns:
        The first stage's table, which holds the second's.

    Raises:
        InputError: No sample has a face.
    """
    return Networks(bundle).extract(samples, locator, every_face)
