"""Looking at a float graph's inner tensors."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray


def read_intermediates(
    model: onnx.ModelProto, names: Iterable[str], batches: Iterable[NDArray[np.uint8]]
) -> Iterator[dict[str, NDArray[Any]]]:
    """For each batch of pixels, the named tensors."""
    wanted = list(dict.fromkeys(names))
    if not wanted:
        return
    tapped = onnx.ModelProto()
    tapped.CopyFrom(model)
    tapped.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, wanted))
    session = onnxruntime.InferenceSession(
        tapped.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    for pixels in batches:
        yield dict(zip(wanted, session.run(wanted, {"pixels": pixels}), strict=True))
