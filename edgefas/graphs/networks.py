"""Describes a stored ONNX network, its variants and its outputs."""

from dataclasses import dataclass, field
from typing import Literal

Precision = Literal["int8", "fp16", "fp32"]
StoredPrecision = Literal["int8", "fp32"]
"""What a bundle can store its weights in. FP16 is derived from either."""
Variant = Literal["int8", "int8-arm", "int8-tensorrt", "fp16", "fp32"]
"""A precision of a stored graph, rewritten for one kind of processor where that is needed.

`int8` is for x86, and `int8-arm` is the same arithmetic on signed numbers.
"""
BACKBONE_OUTPUTS = ("features", "head")
LOCATOR_OUTPUTS = tuple(f"{n}_{s}" for n in ("cls", "obj", "bbox", "kps") for s in (8, 16, 32))
LOGIT, VARIANCE, CONTEXT_LOGIT, NOT_MASK_LOGIT = range(4)
"""The columns of a network's head. If it has only the first two, one logit serves both views."""


def logit_columns(head_width: int) -> list[int]:
    """Return the columns of a head that hold logits, which are all but the variance.

    Args:
        head_width: How many columns the head has, 2 or 4.
    """
    return [column for column in range(head_width) if column != VARIANCE]


@dataclass(frozen=True)
class Network:
    """A network as it is stored, from which each variant is derived on demand.

    Attributes:
        stored: The serialised ONNX graph, in INT8 or FP32.
        outputs: The names of the outputs to read, in order.
        mirror: Whether the head is averaged over each picture and its mirror image.
    """

    stored: bytes = field(repr=False)
    outputs: tuple[str, ...] = BACKBONE_OUTPUTS
    mirror: bool = False

    def graph(self, variant: Variant, has_attention: bool = False) -> bytes:
        """Derive one variant, and return it as serialised ONNX.

        Args:
            variant: Which one. The INT8 variants need a network that is stored in INT8.
            has_attention: Whether the runtime has the Attention operator of opset 23. The result
                then uses it, and older runtimes cannot load it.

        Raises:
            ModelError: The stored graph is damaged, or is not as edgefas writes it.
        """
        from edgefas.graphs.derive import derive  # onnx is slow to import
        from edgefas.graphs.fusing import use_standard_attention

        model = derive(self.stored, variant, self.mirror)
        if has_attention:
            use_standard_attention(model)
        return bytes(model.SerializeToString())
