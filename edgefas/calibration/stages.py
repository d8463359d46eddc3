"""Running each of a bundle's stages on the same faces."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from edgefas.backends.cpu import CpuLocator
from edgefas.backends.session import Session
from edgefas.bundle import Bundle
from edgefas.calibration.measurements import Measurements
from edgefas.data.faces import Cut, Located, cut_faces
from edgefas.data.media import read_sample
from edgefas.data.samples import Sample
from edgefas.files import StrPath
from edgefas.frames import as_frame
from edgefas.locator import Locator
from edgefas.networks import Network
from edgefas.policy import MIN_FACE_SIZE
from edgefas.progress import track
from edgefas.views import Quality, Views


def first_cuts(
    bundle: Bundle, samples: Sequence[Sample], locator: StrPath | None = None
) -> Iterator[Cut]:
    """Find each sample's face and cut the first stage's views. Those with none are skipped."""
    locate = CpuLocator(Locator.load(locator), MIN_FACE_SIZE)
    return cut_faces(samples, bundle.description.views, locate)


def cut_again(cuts: Iterable[Cut], views: Views) -> Iterator[Cut]:
    """Cut the same faces to another stage's views.

    They keep the first stage's measures of quality, on which a Detector applies the gates. Only
    the surroundings are measured again, since they decide how many of the views count.
    """
    for cut in cuts:
        pixels, (own,) = views.cut(as_frame(read_sample(cut.face.sample)), cut.face.row[None])
        quality = Quality(*cut.quality)._replace(surroundings=Quality(*own).surroundings)
        seen = 1 if cut.face.sample.is_crop else views.seen(quality)
        yield Cut(replace(cut.face, views=seen), pixels[:, 0], np.array(quality, np.float32))


def measure(
    bundle: Bundle, samples: Sequence[Sample], locator: StrPath | None = None
) -> Measurements:
    """Run every stage on every sample's face, in its stored precision.

    Args:
        bundle: The model.
        samples: The pictures. Those with no face are skipped and reported.
        locator: As for a Detector.

    Returns:
        The first stage's measurements, which hold the second's.

    Raises:
        InputError: No sample has a face.
    """
    sessions = [Session(Network(s.network), s.description.precision) for s in bundle.stages]
    first = Measurements.of(first_cuts(bundle, samples, locator), sessions[0])
    if bundle.second is None:
        return first
    faces = map(Located, first.samples, first.faces, first.views)
    found = [Cut(f, np.empty(0, np.uint8), q) for f, q in zip(faces, first.quality, strict=True)]
    cuts = cut_again(track(found, "Second stage"), bundle.second.description.views)
    return replace(first, second=Measurements.of(cuts, sessions[1]))
