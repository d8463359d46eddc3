"""A network's outputs on a set of faces, kept so that Gaussians and thresholds can be tried."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefas.backends.session import Session
from edgefas.bundle import Bundle
from edgefas.data.faces import FaceViews
from edgefas.data.samples import LIVE
from edgefas.errors import InputError
from edgefas.pipeline.policy import Policy, capture_fault
from edgefas.pipeline.scores import Correction, FaceScores, ViewScores, combine_views
from edgefas.results import Face


def judge_as_detector(policy: Policy, scores: Iterable[FaceScores]) -> list[Face]:
    """Judge each face, using the second stage's evidence only where the first is in doubt."""
    pairs = ((item, item._replace(second=None)) for item in scores)
    return [policy.judge(both if policy.needs_second_stage(one) else one) for both, one in pairs]


@dataclass(frozen=True)
class FeatureTable:
    """One stage's outputs, with a row for each face. No pixels are kept."""

    samples: NDArray[np.object_]
    views: NDArray[np.intp]
    """How many views the face's picture is large enough for."""
    faces: NDArray[np.float32]
    quality: NDArray[np.float32]
    heads: NDArray[np.float32]
    rows: NDArray[np.intp]
    """Each face's place in `store`."""
    store: NDArray[np.float16]
    """(all faces, V, D). The features are most of the memory, so all selections share them."""
    second: "FeatureTable | None" = None
    """The second stage's outputs on the same faces, all of them."""

    @classmethod
    def of(cls, cuts: Iterable[FaceViews], session: Session) -> "FeatureTable":
        """Run one stage's network on each face.

        Raises:
            InputError: There is no face.
        """
        samples, views, columns = [], [], [bytearray() for _ in range(4)]
        parts: tuple[NDArray[Any], ...]
        for cut in cuts:
            features, head = session(cut.pixels)
            with np.errstate(over="ignore"):  # infinity is never live
                parts = cut.face.row, cut.quality, head, features.astype(np.float16)
            for column, part in zip(columns, parts, strict=True):
                column += part.tobytes()
            samples.append(cut.face.sample)
            views.append(cut.face.views)
        if not samples:
            raise InputError("No face was found in the data. Give pictures or videos of faces.")
        faces, quality, heads, store = (
            np.frombuffer(column, part.dtype).reshape(-1, *part.shape)
            for column, part in zip(columns, parts, strict=True)
        )
        return cls(
            np.array(samples), np.array(views), faces, quality, heads, np.arange(len(views)), store
        )

    def __len__(self) -> int:
        return len(self.views)

    def __getitem__(self, chosen: Any) -> "FeatureTable":
        columns = ((c.name, getattr(self, c.name)) for c in fields(self) if c.name != "store")
        return replace(self, **{name: rows[chosen] for name, rows in columns if rows is not None})

    @property
    def stages(self) -> tuple["FeatureTable", ...]:
        """These measurements, and then the second stage's if there are any."""
        return (self,) if self.second is None else (self, self.second)

    @property
    def features(self) -> NDArray[np.float16]:
        return self.store[self.rows]

    @property
    def labels(self) -> NDArray[np.str_]:
        return np.array([sample.label for sample in self.samples], str)

    @property
    def live(self) -> NDArray[np.bool_]:
        return np.asarray(self.labels == LIVE)

    def of_view(self, view: int) -> NDArray[np.float32]:
        """The features of the faces that have this view."""
        return self.store[self.rows[self.views > view], view].astype(np.float32)

    def distances(self, bundle: Bundle) -> NDArray[np.float32]:
        """(N, V, K)."""
        chunks = np.array_split(self.rows, len(self) // 1024 + 1)
        by_view = enumerate(bundle.gaussians)
        return np.stack(
            [np.concatenate([g.distances(self.store[c, v]) for c in chunks]) for v, g in by_view], 1
        )

    def scores(
        self, bundle: Bundle, correction: Correction | None = None, as_crops: bool = False
    ) -> list[FaceScores]:
        """Return each face's evidence, as if every stage that was measured had been asked.

        Args:
            bundle: The model whose networks were measured, with any Gaussians and thresholds.
            correction: For the first stage. By default, that of its stored precision.
            as_crops: Judge each face without its surroundings.
        """
        described = bundle.description
        quality = self.quality.copy()
        quality[as_crops | (self.views == 1), -1] = 0  # no surroundings
        view_scores = ViewScores(self.faces, quality, self.heads, self.distances(bundle))
        scores = combine_views(
            view_scores, described.views, correction or described.corrections[described.precision]
        )
        if self.second is None or bundle.second is None:
            return scores
        answers = self.second.scores(bundle.second, as_crops=as_crops)
        return [item._replace(second=a) for item, a in zip(scores, answers, strict=True)]

    def judge(self, bundle: Bundle, correction: Correction | None = None) -> list[Face]:
        """Return what a Detector says of each face: the second stage is asked only in doubt."""
        return judge_as_detector(bundle.policy(), self.scores(bundle, correction))

    def case(
        self, bundle: Bundle, views: int, of_last_stage: bool = False
    ) -> tuple[NDArray[np.intp], list[FaceScores]]:
        """The rows that thresholds for so many views would decide, and their evidence.

        A whole frame counts for both cases, since it can be judged as a crop too. Two stages
        may need different surroundings; the views are the first one's unless `of_last_stage`.
        """
        policy = bundle.policy()
        scores = self.scores(bundle, as_crops=views == 1)
        rows = [
            row
            for row, item in enumerate(scores)
            if (item.last if of_last_stage else item).views == views
            and not capture_fault(item, policy.gates, policy.min_face_size)
        ]
        return np.array(rows, np.intp), [scores[row] for row in rows]
