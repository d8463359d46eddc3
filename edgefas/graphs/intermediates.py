"""Runs a float graph and reads the tensors inside it."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray


def read_intermediates(
    model: onnx.ModelProto, names: Iterable[str], batches: Iterable[NDArray[np.uint8]]
) -> Iterator[dict[str, NDArray[Any]]]:
    """Run a graph on ONNX Runtime, and yield some of its inner tensors.

    Args:
        model: A float graph that takes `pixels`. It is not changed.
        names: The tensors to read. If there are none, nothing runs.
        batches: Pictures, each batch (N, H, W, 3).

    Yields:
        For each batch, the tensors by name.
    """
    wanted = list(dict.fromkeys(names))
    if not wanted:
        return
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    exposed.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, wanted))
    session = onnxruntime.InferenceSession(
        exposed.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    for pixels in batches:
        yield dict(zip(wanted, session.run(wanted, {"pixels": pixels}), strict=True))
