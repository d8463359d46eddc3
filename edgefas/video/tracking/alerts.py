"""CA-FAS's alert: a run of unfamiliar faces means a new attack, or a camera that has changed."""

from collections import deque
from collections.abc import Iterable

from edgefas.results import Face, Reason, Verdict

_FACES = 60
_RAISE_AT, _CLEAR_AT = 0.75, 0.4


class UnfamiliarRun:
    def __init__(self) -> None:
        self._recent: deque[bool] = deque(maxlen=_FACES)
        self._is_raised = False

    @property
    def share(self) -> float:
        """Of the last faces that were good enough to judge."""
        return sum(self._recent) / max(len(self._recent), 1)

    def add(self, faces: Iterable[Face]) -> bool:
        """Whether these faces raise the alert. It is raised once a run."""
        for face in faces:
            if face.verdict is not Verdict.UNCERTAIN or face.reason in (
                Reason.UNFAMILIAR,
                Reason.AMBIGUOUS,
            ):
                self._recent.append(face.reason is Reason.UNFAMILIAR)
        was_raised = self._is_raised
        self._is_raised = len(self._recent) == _FACES and self.share >= (
            _CLEAR_AT if was_raised else _RAISE_AT
        )
        return self._is_raised and not was_raised
