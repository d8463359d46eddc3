"""Rounds weights so that their errors cancel on real pictures.

Rounding each weight to its nearest step gives a trained ResNet's features an error of about 25%.
Here a filter's weights are rounded one by one. The weights that are not yet rounded make up for
each error, as far as their inputs are correlated. This is the error feedback of GPTQ (Frantar et
al.).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import numpy_helper

from edgefas.graphs.editing import attributes_of
from edgefas.graphs.intermediates import read_intermediates

LEVELS = 64
"""Steps on each side of zero. With seven bits, sums cannot saturate on an x86 without VNNI."""
_PATCHES = 12_000
_DAMPING = 0.01
_BLOCK = 128
Floats = NDArray[np.floating[Any]]


def round_with_feedback(weights: Floats, covariance: Floats, steps: Floats | None = None) -> Floats:
    """Round weights to a grid, so that the layer's output changes as little as possible.

    Args:
        weights: The exact weights, (filters, inputs).
        covariance: The covariance of the layer's inputs, (inputs, inputs).
        steps: Each filter's step. By default its largest weight is LEVELS steps.

    Returns:
        The rounded weights. None lies further from zero than its filter's largest.
    """
    order = np.argsort(-covariance.diagonal(), kind="stable")  # The largest variances go first.
    damping = _DAMPING * covariance.diagonal().mean() + 1e-12
    backwards = covariance[np.ix_(order[::-1], order[::-1])].astype(np.float64)
    backwards[np.diag_indices(len(order))] += damping
    upper = np.linalg.cholesky(backwards)[::-1, ::-1]
    feedback = (upper / upper.diagonal()).astype(np.float32)

    if steps is None:
        steps = np.abs(weights).max(1).clip(1e-20) / LEVELS
    exact = np.ascontiguousarray((weights / steps[:, None])[:, order].T)
    # Each filter's largest weight is not moved, so the quantiser later derives the same step.
    is_free = np.abs(exact) < np.abs(exact).max(0)
    errors, top = np.zeros_like(exact), np.rint(np.abs(exact).max(0))
    for start in range(0, len(order), _BLOCK):
        from_earlier_blocks = feedback[:start, start : start + _BLOCK].T @ errors[:start]
        for index, compensation in enumerate(from_earlier_blocks, start):
            compensation += feedback[start:index, index] @ errors[start:index]
            level = np.rint(exact[index] + compensation * is_free[index]).clip(-top, top)
            errors[index] = exact[index] - level
    return np.rint(exact - errors).T[:, np.argsort(order)] * steps[:, None]


def _patches(
    conv: onnx.NodeProto,
    kernel: tuple[int, ...],
    image: Floats,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """Return a random choice of the windows that the convolution sees, each as a row."""
    settings = attributes_of(conv)
    top, left, bottom, right = settings.get("pads", [0] * 4)
    down, across = settings.get("strides", [1, 1])
    padded = np.pad(image, [(0, 0), (0, 0), (top, bottom), (left, right)])
    windows = sliding_window_view(padded, kernel, (2, 3))[:, :, ::down, ::across].transpose(
        0, 2, 3, 1, 4, 5
    )  # type: ignore[call-overload]
    places = int(np.prod(windows.shape[:3]))
    chosen = rng.choice(places, min(count, places), replace=False)
    return windows[np.unravel_index(chosen, windows.shape[:3])].reshape(len(chosen), -1)


def round_weights(model: onnx.ModelProto, batches: Sequence[NDArray[np.uint8]]) -> None:
    """Round the convolutions' weights to the INT8 grid, and correct each bias for the mean error.

    Grouped and dilated convolutions, and those with no bias, are left to ordinary rounding.

    Args:
        model: A float network that takes `pixels`. It is changed in place, and stays float.
        batches: Calibration pictures, each batch (N, H, W, 3).
    """
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    convs = [
        node
        for node in model.graph.node
        if node.op_type == "Conv"
        and len(node.input) == 3
        and stored.keys() >= set(node.input[1:])
        and attributes_of(node).get("group", 1) == 1
        and attributes_of(node).get("dilations", [1, 1]) == [1, 1]
    ]
    seen: list[list[Floats]] = [[] for _ in convs]
    rng, count = np.random.default_rng(0), _PATCHES // len(batches) + 1
    for images in read_intermediates(model, (conv.input[0] for conv in convs), batches):
        for conv, rows in zip(convs, seen, strict=True):
            kernel = tuple(stored[conv.input[1]].dims[2:])
            rows.append(_patches(conv, kernel, images[conv.input[0]], count, rng))

    for conv in convs:
        patches = np.concatenate(seen.pop(0))
        mean = patches.mean(0)
        patches -= mean
        weights, bias = (numpy_helper.to_array(stored[name]) for name in conv.input[1:])
        exact = weights.reshape(len(weights), -1)
        rounded = round_with_feedback(exact, patches.T @ patches)
        for name, values in zip(
            conv.input[1:],
            (rounded.reshape(weights.shape), bias + (exact - rounded) @ mean),
            strict=True,
        ):
            stored[name].CopyFrom(numpy_helper.from_array(values.astype(np.float32), name))
