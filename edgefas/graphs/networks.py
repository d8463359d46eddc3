"""A stored ONNX network, the forms that derive from it, and the names of its outputs."""

from dataclasses import dataclass, field
from typing import Literal

Precision = Literal["int8", "fp16", "fp32"]
Variant = Literal["int8", "int8-arm", "int8-tensorrt", "fp16", "fp32"]
"""`int8` is for x86. `int8-arm` is the same arithmetic on signed numbers."""
BACKBONE_OUTPUTS = ("features", "head")
LOCATOR_OUTPUTS = tuple(f"{n}_{s}" for n in ("cls", "obj", "bbox", "kps") for s in (8, 16, 32))
LOGIT, VARIANCE, CONTEXT_LOGIT, NOT_MASK_LOGIT = range(4)
"""The columns of a network's head. With only the first two, one logit serves both views."""


def logit_columns(head_width: int) -> list[int]:
    """The columns of a head that hold logits, which are all but the variance."""
    return [column for column in range(head_width) if column != VARIANCE]


@dataclass(frozen=True)
class Network:
    stored: bytes = field(repr=False)
    outputs: tuple[str, ...] = BACKBONE_OUTPUTS
    mirror: bool = False
    """Test-time augmentation."""

    def graph(self, variant: Variant) -> bytes:
        from edgefas.graphs.derive import derive  # onnx is slow to import

        return bytes(derive(self.stored, variant, self.mirror).SerializeToString())
