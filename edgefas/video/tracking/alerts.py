"""Raises an alert when most of a camera's recent faces are unfamiliar to the model.

Such a run means a new kind of attack, or a scene that has changed. The idea is from CA-FAS
(confidence-aware face anti-spoofing).
"""

from collections import deque
from collections.abc import Iterable

from edgefas.results import Face, Reason, Verdict

_FACES = 60
_RAISE_AT, _CLEAR_AT = 0.75, 0.4


class UnfamiliarAlert:
    """Counts the unfamiliar faces among one camera's most recent ones."""

    def __init__(self) -> None:
        self._recent: deque[bool] = deque(maxlen=_FACES)
        self._is_raised = False

    @property
    def share(self) -> float:
        """The share that were unfamiliar, of the recent faces that were good enough to judge."""
        return sum(self._recent) / max(len(self._recent), 1)

    def add(self, faces: Iterable[Face]) -> bool:
        """Count the faces of one frame.

        Args:
            faces: Their results. Those that were too poor to judge are left out of the count.

        Returns:
            Whether they raise the alert. It is not raised again until the share has fallen.
        """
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
