"""A stored ONNX network, and the names by which back ends know its outputs."""

from dataclasses import dataclass, field
from typing import Literal

Precision = Literal["int8", "fp16", "fp32"]
BACKBONE_OUTPUTS = ("features", "head")
LOCATOR_OUTPUTS = tuple(f"{n}_{s}" for n in ("cls", "obj", "bbox", "kps") for s in (8, 16, 32))


@dataclass(frozen=True)
class Network:
    stored: bytes = field(repr=False)
    outputs: tuple[str, ...]
    mirror: bool = False
    """Test-time augmentation."""

    def graph(self, precision: Precision) -> bytes:
        from edgefas.graphs.derive import derive  # onnx is slow to import

        return derive(self.stored, precision, self.mirror)
