"""Assigns each training face to a Gaussian, in one of the four ways that CA-FAS compares."""

from collections.abc import Iterable
from dataclasses import dataclass

from edgefas.data.samples import LIVE, UNKNOWN_ATTACK
from edgefas.training.recipe import Assignment

NEAREST_ATTACK = -1
"""The index for an attack of unknown kind: it joins whichever attack Gaussian is nearest."""


def _name(assignment: Assignment, label: str, source: str) -> str:
    if assignment == "one-class":
        return "known"
    if label == LIVE or assignment == "attack":
        return label
    return UNKNOWN_ATTACK if assignment == "binary" else f"{UNKNOWN_ATTACK}:{source}"


@dataclass(frozen=True)
class Classes:
    """The classes that each get a Gaussian.

    Attributes:
        assignment: How attacks are grouped: by label ("attack"), all together ("binary"), by source
            ("domain"), or together with the live faces ("one-class").
        names: Each Gaussian's name. Live faces belong to the first.
    """

    assignment: Assignment
    names: tuple[str, ...]

    @classmethod
    def of(cls, assignment: Assignment, kinds: Iterable[tuple[str, str]]) -> "Classes":
        """Find the classes in the training data.

        Args:
            assignment: How attacks are grouped.
            kinds: Every (label, source) pair that training can draw.
        """
        first = _name(assignment, LIVE, "")
        others = {_name(assignment, *kind) for kind in kinds} - {first}
        return cls(assignment, (first, *sorted(others - {UNKNOWN_ATTACK} or others)))

    def index(self, label: str, source: str) -> int:
        """Return the Gaussian of a face with this `label` and `source`, or NEAREST_ATTACK."""
        name = _name(self.assignment, label, source)
        return self.names.index(name) if name in self.names else NEAREST_ATTACK
