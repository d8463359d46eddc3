"""Counts the faces that a model lets in. Only the verdict "live" lets a face in."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from edgefas.data.samples import LIVE, Sample
from edgefas.evaluation.judging import JudgedSample
from edgefas.pipeline.policy import Strictness
from edgefas.results import Face

NOT_FOUND = "not_found"


class Attempt(NamedTuple):
    """One face that was shown to the model.

    Attributes:
        sample: Its picture and its label.
        face: Its result, or None if a labelled face was not found.
    """

    sample: Sample
    face: Face | None

    @property
    def is_attack(self) -> bool:
        """Whether it is labelled as an attack."""
        return self.sample.label != LIVE

    @property
    def is_let_in(self) -> bool:
        """Whether it was called live."""
        return self.face is not None and self.face.is_live

    @property
    def outcome(self) -> str:
        """Its verdict, or the reason if that is uncertain, or `not_found`."""
        return NOT_FOUND if self.face is None else str(self.face.reason or self.face.verdict)


def attempts_at(judged_samples: Iterable[JudgedSample], level: Strictness) -> list[Attempt]:
    """List every face at one level of strictness.

    A frame of footage with no face gives nothing, since an empty corridor turns nobody away.

    Args:
        judged_samples: The result of `judge_samples` with `all_levels`.
        level: The level of strictness.

    Returns:
        The faces that were found, and the labelled faces that were not.
    """
    attempts: list[Attempt] = []
    for judged in judged_samples:
        attempts += (Attempt(judged.sample, face[level]) for face in judged.faces)
        if judged.face is None and not judged.is_footage:
            attempts.append(Attempt(judged.sample, None))
    return attempts


def grouped(attempts: Iterable[Attempt], key: Callable[[Sample], str]) -> dict[str, list[Attempt]]:
    """Group faces by a property of their samples.

    Args:
        attempts: The faces.
        key: Gives the name of a sample's group.

    Returns:
        Each group by its name, in the order of the names.
    """
    groups = defaultdict(list)
    for attempt in attempts:
        groups[key(attempt.sample)].append(attempt)
    return dict(sorted(groups.items()))


@dataclass(frozen=True)
class Count:
    """How many faces of one class were let in.

    Attributes:
        faces: The number of faces.
        let_in: How many of them were called live.
        outcomes: How many got each verdict or reason, the most common first.
        share: The share that was let in, from 0 to 1, or None if there are no faces.
    """

    faces: int
    let_in: int
    outcomes: dict[str, int] = field(repr=False)
    share: float | None

    @classmethod
    def of(cls, attempts: Sequence[Attempt]) -> "Count":
        """Return the count of `attempts`."""
        let_in = sum(attempt.is_let_in for attempt in attempts)
        outcomes = dict(Counter(attempt.outcome for attempt in attempts).most_common())
        return cls(len(attempts), let_in, outcomes, let_in / len(attempts) if attempts else None)

    def __str__(self) -> str:
        if self.share is None:
            return "not measured"
        # Rounding must not show a rare error as none at all.
        share = min(max(self.share, 0.001), 0.999) if 0 < self.share < 1 else self.share
        return f"{share:.1%} ({self.let_in:,} of {self.faces:,})"


@dataclass(frozen=True)
class LetIn:
    """The two figures that describe a model at a door.

    Attributes:
        live: The live faces, which should all be let in.
        attacks: The attacks, of which none should.
    """

    live: Count
    attacks: Count

    @classmethod
    def of(cls, attempts: Sequence[Attempt]) -> "LetIn":
        """Return the two counts of `attempts`."""
        return cls(
            Count.of([attempt for attempt in attempts if not attempt.is_attack]),
            Count.of([attempt for attempt in attempts if attempt.is_attack]),
        )
