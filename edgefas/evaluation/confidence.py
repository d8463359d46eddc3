"""Names the measures of confidence by which the least confident faces can be rejected."""

from enum import Enum


class Confidence(str, Enum):
    """The measure by which faces are ranked for rejection."""

    DISTANCE = "distance"
    """The distance to the nearest Gaussian, as in CA-FAS."""
    SOFTMAX = "softmax"
    """The classifier's margin, which is already divided by DisE's variance."""
    BOTH = "both"
    """Whichever of the two ranks the face lower."""
