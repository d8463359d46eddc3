"""A network's outputs on a set of faces, kept so that Gaussians and thresholds can be tried."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefas.backends.session import Session
from edgefas.bundle import Bundle
from edgefas.data.faces import Cut
from edgefas.data.samples import LIVE
from edgefas.errors import InputError
from edgefas.evidence import Correction, Evidence, Readings, weigh
from edgefas.policy import capture_fault


@dataclass(frozen=True)
class Measurements:
    """A row for each face. No pixels are kept."""

    samples: NDArray[np.object_]
    views: NDArray[np.intp]
    """How many views the face's picture is large enough for."""
    faces: NDArray[np.float32]
    quality: NDArray[np.float32]
    features: NDArray[np.float32]
    """(N, V, D)."""
    heads: NDArray[np.float32]

    @classmethod
    def of(cls, cuts: Iterable[Cut], session: Session) -> "Measurements":
        rows = [
            (c.face.sample, c.face.views, c.face.row, c.quality, *session(c.pixels)) for c in cuts
        ]
        if not rows:
            raise InputError("No face was found in the data. Give pictures or videos of faces.")
        return cls(*map(np.array, zip(*rows, strict=True)))

    def __len__(self) -> int:
        return len(self.views)

    def __getitem__(self, chosen: Any) -> "Measurements":
        return Measurements(*(getattr(self, column.name)[chosen] for column in fields(self)))

    @property
    def labels(self) -> NDArray[np.str_]:
        return np.array([sample.label for sample in self.samples], str)

    @property
    def live(self) -> NDArray[np.bool_]:
        return np.asarray(self.labels == LIVE)

    def of_view(self, view: int) -> NDArray[np.float32]:
        """The features of the faces that have this view."""
        return self.features[self.views > view, view]

    def distances(self, bundle: Bundle) -> NDArray[np.float32]:
        """(N, V, K)."""
        return np.stack(
            [g.distances(self.features[:, v]) for v, g in enumerate(bundle.gaussians)], 1
        )

    def evidence(
        self, bundle: Bundle, correction: Correction | None = None, as_crops: bool = False
    ) -> list[Evidence]:
        """By default with the correction for the bundle's stored precision."""
        described = bundle.description
        quality = self.quality.copy()
        quality[as_crops | (self.views == 1), -1] = 0  # no surroundings
        readings = Readings(self.faces, quality, self.heads, self.distances(bundle))
        return weigh(
            readings, described.views, correction or described.corrections[described.precision]
        )

    def case(self, bundle: Bundle, views: int) -> tuple[NDArray[np.intp], list[Evidence]]:
        """The rows that thresholds for so many views would decide, and their evidence.

        A whole frame counts for both cases, since it can be judged as a crop too.
        """
        policy = bundle.policy()
        evidence = self.evidence(bundle, as_crops=views == 1)
        rows = [
            row
            for row, item in enumerate(evidence)
            if item.views == views and not capture_fault(item, policy.gates, policy.min_face_size)
        ]
        return np.array(rows, np.intp), [evidence[row] for row in rows]
