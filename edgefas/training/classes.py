"""Which Gaussian each training face belongs to: the four assignments that CA-FAS compares."""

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
    """Gaussian 0 is the one that live faces belong to."""

    assignment: Assignment
    names: tuple[str, ...]

    @classmethod
    def of(cls, assignment: Assignment, kinds: Iterable[tuple[str, str]]) -> "Classes":
        """From the (label, source) pairs that training draws."""
        first = _name(assignment, LIVE, "")
        others = {_name(assignment, *kind) for kind in kinds} - {first}
        return cls(assignment, (first, *sorted(others - {UNKNOWN_ATTACK} or others)))

    def index(self, label: str, source: str) -> int:
        name = _name(self.assignment, label, source)
        return self.names.index(name) if name in self.names else NEAREST_ATTACK
