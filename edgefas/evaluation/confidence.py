"""What ranks the faces when a share p of them is rejected."""

from enum import Enum


class Confidence(str, Enum):
    DISTANCE = "distance"
    """CA-FAS's own."""
    SOFTMAX = "softmax"
    """The classifier's margin, which is already divided by DisE's variance."""
    BOTH = "both"
