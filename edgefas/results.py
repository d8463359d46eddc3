"""What a Detector returns."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from enum import Enum
from typing import Any, NoReturn, overload

from edgefas.errors import Error


class _Word(str, Enum):
    def __str__(self) -> str:
        return str(self.value)


class Verdict(_Word):
    LIVE = "live"
    SPOOF = "spoof"
    UNCERTAIN = "uncertain"


class Reason(_Word):
    """Why a face is uncertain."""

    OUT_OF_FRAME = "out_of_frame"
    TOO_SMALL = "too_small"
    TOO_DARK = "too_dark"
    TOO_BRIGHT = "too_bright"
    MONOCHROME = "monochrome"
    BLURRED = "blurred"
    NOISY = "noisy"
    INVALID_SCORE = "invalid_score"
    UNFAMILIAR = "unfamiliar"
    AMBIGUOUS = "ambiguous"


class TruthError(Error, TypeError):
    """`if detector.predict(frame): unlock()` would let a photograph in."""


@dataclass(frozen=True)
class Face:
    verdict: Verdict
    reason: Reason | None
    live_probability: float
    confidence: float
    """Minus the smallest squared Mahalanobis distance."""
    nearest: str | None
    """The name of that Gaussian; None if the features were not finite."""
    uncertainty: float
    """DisE's variance."""
    box: tuple[float, float, float, float]
    """x, y, w, h in frame pixels."""
    landmarks: tuple[tuple[float, float], ...] | None
    """The person's right and left eye, nose, right and left mouth corner; None for a given box."""

    @property
    def is_live(self) -> bool:
        return self.verdict is Verdict.LIVE

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        reason = self.reason and self.reason.value
        return asdict(self) | {
            "verdict": self.verdict.value,
            "reason": reason,
            "is_live": self.is_live,
        }

    def __bool__(self) -> NoReturn:
        raise TruthError("A Face is neither true nor false. Test face.is_live.")


@dataclass(frozen=True)
class Prediction(Sequence[Face]):
    """A frame's faces: largest first, or in the order of the boxes that were given."""

    faces: tuple[Face, ...]

    @overload
    def __getitem__(self, index: int) -> Face: ...
    @overload
    def __getitem__(self, index: slice) -> "Prediction": ...
    def __getitem__(self, index: int | slice) -> "Face | Prediction":
        return Prediction(self.faces[index]) if isinstance(index, slice) else self.faces[index]

    def __iter__(self) -> Iterator[Face]:
        return iter(self.faces)

    def __len__(self) -> int:
        return len(self.faces)

    def __bool__(self) -> NoReturn:
        raise TruthError(
            "A Prediction is neither true nor false. Test len(prediction), then each face.is_live."
        )
