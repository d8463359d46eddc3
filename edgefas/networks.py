"""A stored ONNX network, the forms that derive from it, and the names of its outputs."""

from dataclasses import dataclass, field
from typing import Literal

Precision = Literal["int8", "fp16", "fp32"]
Form = Literal["int8", "int8-arm", "int8-tensorrt", "fp16", "fp32"]
"""`int8` is for x86. `int8-arm` is the same arithmetic on signed numbers."""
BACKBONE_OUTPUTS = ("features", "head")
LOCATOR_OUTPUTS = tuple(f"{n}_{s}" for n in ("cls", "obj", "bbox", "kps") for s in (8, 16, 32))


@dataclass(frozen=True)
class Network:
    stored: bytes = field(repr=False)
    outputs: tuple[str, ...] = BACKBONE_OUTPUTS
    mirror: bool = False
    """Test-time augmentation."""

    def graph(self, form: Form) -> bytes:
        from edgefas.graphs.derive import derive  # onnx is slow to import

        return bytes(derive(self.stored, form, self.mirror).SerializeToString())
