"""Keeps a network's outputs on many faces, so that Gaussians and thresholds are quick to try."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefas.backends.session import Session
from edgefas.bundle import Bundle
from edgefas.data.faces import FaceViews, LocatedFace
from edgefas.data.samples import LIVE
from edgefas.errors import InputError
from edgefas.pipeline.policy import Policy, capture_fault
from edgefas.pipeline.scores import Correction, FaceScores, ViewScores, combine_views
from edgefas.results import Face


def spread_rows(rows: NDArray[np.intp], count: int) -> NDArray[np.intp]:
    """Pick `count` of the `rows` evenly. If there are fewer, some are picked many times."""
    return rows[np.arange(count) * len(rows) // max(count, 1)]


def judge_as_detector(policy: Policy, scores: Iterable[FaceScores]) -> list[Face]:
    """Judge faces as a Detector does, which uses the second stage only where the first is in doubt.

    Args:
        policy: The thresholds and quality gates of both stages.
        scores: Each face's scores, which may all include the second stage's.
    """
    pairs = ((item, item._replace(second=None)) for item in scores)
    return [policy.judge(both if policy.needs_second_stage(one) else one) for both, one in pairs]


@dataclass(frozen=True)
class FeatureTable:
    """One stage's outputs, with a row for each face. No pixels are kept.

    Indexing it with a mask, a slice or row numbers gives a table of those faces. In shapes, N
    counts faces, V views, D features and K Gaussians.

    Attributes:
        samples: Each face's Sample.
        faces: Each face's box and landmarks, as a row of `edgefas.pipeline.boxes`.
        quality: Each face's measures, in the order of Quality's fields.
        heads: (N, V, head width) outputs of the network's head.
    """

    samples: NDArray[np.object_]
    views: NDArray[np.intp]
    """How many views the face's picture is large enough for."""
    faces: NDArray[np.float32]
    quality: NDArray[np.float32]
    heads: NDArray[np.float32]
    rows: NDArray[np.intp]
    """Each face's place in `store`."""
    store: NDArray[np.float16]
    """The features of all faces, as (faces, V, D). They are large, so selections share them."""
    second: "FeatureTable | None" = None
    """The second stage's outputs on every one of the same faces."""

    @classmethod
    def of(cls, face_views: Iterable[FaceViews], session: Session) -> "FeatureTable":
        """Run one stage's network on each face.

        Args:
            face_views: The faces, cut to this stage's views.
            session: The stage's network.

        Raises:
            InputError: There is no face.
        """
        builder = TableBuilder(session)
        for item in face_views:
            builder.add(item)
        return builder.table()

    def __len__(self) -> int:
        return len(self.views)

    def __getitem__(self, chosen: Any) -> "FeatureTable":
        columns = ((c.name, getattr(self, c.name)) for c in fields(self) if c.name != "store")
        return replace(self, **{name: rows[chosen] for name, rows in columns if rows is not None})

    @property
    def stages(self) -> tuple["FeatureTable", ...]:
        """This table, and then the second stage's if there is one."""
        return (self,) if self.second is None else (self, self.second)

    @property
    def features(self) -> NDArray[np.float16]:
        """A copy of these faces' features, as (N, V, D)."""
        return self.store[self.rows]

    @property
    def labels(self) -> NDArray[np.str_]:
        """Each face's label."""
        return np.array([sample.label for sample in self.samples], str)

    @property
    def live(self) -> NDArray[np.bool_]:
        """Whether each face is labelled live."""
        return np.asarray(self.labels == LIVE)

    def of_view(self, view: int) -> NDArray[np.float32]:
        """Return the features of one `view`, for the faces that have it."""
        return self.store[self.rows[self.views > view], view].astype(np.float32)

    def distances(self, bundle: Bundle) -> NDArray[np.float32]:
        """Return the (N, V, K) squared distances from each view to the Gaussians of `bundle`."""
        chunks = np.array_split(self.rows, len(self) // 1024 + 1)
        by_view = enumerate(bundle.gaussians)
        return np.stack(
            [np.concatenate([g.distances(self.store[c, v]) for c in chunks]) for v, g in by_view], 1
        )

    def scores(
        self, bundle: Bundle, correction: Correction | None = None, as_crops: bool = False
    ) -> list[FaceScores]:
        """Return each face's scores from every stage in the table, even where the first is clear.

        Args:
            bundle: The model whose networks filled the table, with any Gaussians and thresholds.
            correction: The first stage's correction. By default, that of its stored precision.
            as_crops: Judge each face without its surroundings.
        """
        described = bundle.description
        quality = self.quality.copy()
        quality[as_crops | (self.views == 1), -1] = 0  # The last column is the surroundings.
        parts = self.faces, quality, self.heads, self.distances(bundle)
        view_scores = ViewScores(*parts, self.features) if bundle.refit else ViewScores(*parts)
        correction = correction or described.corrections[described.precision]
        scores = combine_views(view_scores, described.views, correction, bundle.refit)
        if self.second is None or bundle.second is None:
            return scores
        second_scores = self.second.scores(bundle.second, as_crops=as_crops)
        return list(map(bundle.policy().with_second, scores, second_scores))

    def judge(self, bundle: Bundle, correction: Correction | None = None) -> list[Face]:
        """Return a Detector's verdict on each face, for which the second stage counts only in
        doubt.

        Args:
            bundle: The model whose networks filled the table.
            correction: The first stage's correction. By default, that of its stored precision.
        """
        return judge_as_detector(bundle.policy(), self.scores(bundle, correction))

    def case(
        self, bundle: Bundle, views: int, of_last_stage: bool = False
    ) -> tuple[NDArray[np.intp], list[FaceScores]]:
        """Select the faces that one set of thresholds would decide.

        A bundle has one set for faces alone and one for faces with their surroundings. A whole
        frame counts for both, since it can be judged as a crop too. Faces that fail a quality gate
        are left out.

        Args:
            bundle: The model whose networks filled the table.
            views: 1 for faces alone, 2 for faces with their surroundings.
            of_last_stage: Count the views of the last stage, not of the first. The two stages may
                need different surroundings.

        Returns:
            The faces' row numbers, and their scores.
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


class TableBuilder:
    """Fills a FeatureTable one face at a time, and keeps no pixels.

    Args:
        session: The stage's network.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._faces: list[LocatedFace] = []
        self._columns = [bytearray() for _ in range(4)]
        self._last: tuple[NDArray[Any], ...] = ()

    def add(self, item: FaceViews) -> None:
        """Run the network on `item`, a face that is cut to this stage's views."""
        features, head = self._session(item.pixels)
        with np.errstate(over="ignore"):  # A feature that overflows FP16 is never judged live.
            self._last = item.face.row, item.quality, head, features.astype(np.float16)
        for column, part in zip(self._columns, self._last, strict=True):
            column += part.tobytes()
        self._faces.append(item.face)

    def table(self) -> FeatureTable:
        """Return the table of the faces that were added.

        Raises:
            InputError: There is no face.
        """
        if not self._faces:
            raise InputError("No face was found in the data. Give pictures or videos of faces.")
        faces, quality, heads, store = (
            np.frombuffer(column, part.dtype).reshape(-1, *part.shape)
            for column, part in zip(self._columns, self._last, strict=True)
        )
        samples = np.array([face.sample for face in self._faces])
        views = np.array([face.views for face in self._faces])
        return FeatureTable(samples, views, faces, quality, heads, np.arange(len(views)), store)
