"""Counts who is let in before and after a calibration, and refuses a result that is worse."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from edgefas.bundle import Bundle
from edgefas.calibration.goals import DEFAULT_REJECT_RATE, Goals
from edgefas.errors import ModelError
from edgefas.fitting.bounds import binomial_quantile
from edgefas.fitting.features import FeatureTable
from edgefas.fitting.known_attacks import known_scores

_FRAMINGS = ("alone", "with surroundings")
_CHANCE_LEVEL = 0.99
"""A count may exceed the rate that was asked for by as much as chance explains at this level."""


@dataclass(frozen=True)
class Check:
    """How many of one group of faces are let in, before and after a calibration.

    Attributes:
        name: The group, in words, such as "Held-back live faces".
        is_live: Whether these are live faces, which should get in, or attacks.
        faces: How many faces the group has.
        before: How many of them the bundle that was built on calls live.
        after: How many of them the result calls live.
        limit: The fewest live faces, or the most attacks, that the result may let in. It differs
            from `before` where an option asks for a trade.

    Example:
        for check in edgefas.calibrate("footage/", "door.edgefas").checks:
            print(f"{check.name}: {check.before} to {check.after} of {check.faces} let in")
    """

    name: str
    is_live: bool
    faces: int
    before: int
    after: int
    limit: int

    @property
    def is_worse(self) -> bool:
        """Whether the result is past the limit."""
        return self.after < self.limit if self.is_live else self.after > self.limit


class WorseResultError(ModelError):
    """A calibration would let fewer people or more attacks in, so nothing was written.

    Args:
        checks: The figures of every group, of which at least one `is_worse`.

    Attributes:
        checks: The same figures.

    Example:
        try:
            edgefas.calibrate("footage/", "door.edgefas")
        except edgefas.WorseResultError as error:
            print([check for check in error.checks if check.is_worse])
    """

    def __init__(self, checks: Sequence[Check]) -> None:
        self.checks = list(checks)
        worse = [check for check in checks if check.is_worse]
        lines = [
            f"{c.name}: {c.after:,} of {c.faces:,} would be let in, where {c.before:,} are now."
            for c in worse
        ]
        remedy = (
            "Check the labels, and add more footage from this camera."
            if all(check.is_live for check in worse)
            else "Check the labels, accept more rejected faces, or add attacks from this camera."
        )
        opening = "Refused: the result would be worse, so nothing was written."
        super().__init__("\n  ".join([opening, *lines]) + f"\n{remedy}")

    def __reduce__(self) -> tuple[type, tuple[list[Check]]]:
        """Let it cross from one process to another with its figures."""
        return type(self), (self.checks,)


def count_let_in(bundle: Bundle, table: FeatureTable) -> int:
    """Return how many faces of `table` a Detector with `bundle` would call live."""
    return sum(face.is_live for face in table.judge(bundle))


def _known_let_in(bundle: Bundle, views: int, is_live: bool) -> int:
    stage = bundle.stages[-1]
    policy = stage.policy()
    return sum(policy.judge(item).is_live for item in known_scores(stage, views, is_live))


@dataclass(frozen=True)
class Baseline:
    """What a result must be no worse than.

    Attributes:
        original: The bundle that the calibration builds on.
        goals: What is asked for, which may allow a trade.
        model: The model that `original` is a calibration of, if any. The result may let in as many
            attacks as that does, so that a strict calibration can be undone.
    """

    original: Bundle
    goals: Goals
    model: Bundle | None = None

    @property
    def _trusted(self) -> list[Bundle]:
        return [self.original, self.model] if self.model else [self.original]

    def known_to_pass(self, views: int) -> int:
        """Return how many remembered attacks with this number of `views` may be called live."""
        return max(_known_let_in(bundle, views, False) for bundle in self._trusted)

    def _live_to_lose(self, faces: int) -> int:
        goals = self.goals
        if goals.quantile or goals.min_confidence or goals.apcer:
            return faces
        rates = goals.reject_rate, DEFAULT_REJECT_RATE if goals.add_attacks else None
        return sum(binomial_quantile(faces, rate, _CHANCE_LEVEL) for rate in rates if rate)

    def allows(self, bundle: Bundle, table: FeatureTable) -> bool:
        """Say whether `bundle` is no worse on the faces of `table` and on the remembered ones."""
        checks = chain(self.on_remembered(bundle), self.on_footage(bundle, table, "Fitted"))
        return not any(check.is_worse for check in checks)

    def on_footage(self, bundle: Bundle, table: FeatureTable, which: str) -> Iterator[Check]:
        """Compare a result with the baseline on a site's faces.

        Args:
            bundle: The result.
            table: The faces. With `quantile` they have no labels, and give no check.
            which: The first word of each check's name, such as "Held-back".

        Yields:
            A check for the live faces and one for the attacks, where there are any.
        """
        if self.goals.quantile:
            return
        if len(live := table[table.live]):
            before = count_let_in(self.original, live)
            limit = max(before - self._live_to_lose(len(live)), 0)
            yield Check(
                f"{which} live faces", True, len(live), before, count_let_in(bundle, live), limit
            )
        if len(attacks := table[~table.live]):
            counts = [count_let_in(each, attacks) for each in self._trusted]
            if self.goals.apcer:
                counts.append(binomial_quantile(len(attacks), self.goals.apcer, _CHANCE_LEVEL))
            after = count_let_in(bundle, attacks)
            yield Check(f"{which} attacks", False, len(attacks), counts[0], after, max(counts))

    def on_remembered(self, bundle: Bundle) -> Iterator[Check]:
        """Compare a result with the baseline on the faces that its last stage remembers.

        The first of two stages needs no check. Its thresholds never loosen, and its exemplars end
        before the attacks that it remembers.

        Args:
            bundle: The result.

        Yields:
            A check for each class and each number of views, where any such face is remembered.
        """
        described = bundle.stages[-1].description
        # A threshold that is tightened for one camera turns other cameras' people away.
        is_trade = self.goals.sets_threshold or bool(self.goals.add_attacks)
        for views, faces in enumerate(described.known_live, 1):
            if faces:
                before, after = (_known_let_in(b, views, True) for b in (self.original, bundle))
                name = f"Remembered live faces, {_FRAMINGS[views - 1]}"
                yield Check(name, True, faces, before, after, 0 if is_trade else before)
        for views, faces in enumerate(described.known_attacks, 1):
            if faces:
                before, after = (_known_let_in(b, views, False) for b in (self.original, bundle))
                name = f"Remembered attacks, {_FRAMINGS[views - 1]}"
                yield Check(name, False, faces, before, after, self.known_to_pass(views))
