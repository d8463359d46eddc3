"""Quantises a transformer's linear layers to INT8. Attention, norms and residual sums stay float.

Every scale is fixed here, so a picture's result does not depend on the others in its batch. A few
outlier channels are up to a hundred times larger than the rest, above all in the register tokens.
So each channel is first centred and scaled by the layer that writes it, and the weights that read
it are changed to match, as in SmoothQuant (Xiao et al.).
"""

from collections.abc import Sequence

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from edgefas.exporting.range_pictures import varied
from edgefas.exporting.rounding import Floats, round_with_feedback
from edgefas.graphs.editing import constant
from edgefas.graphs.intermediates import read_intermediates
from edgefas.graphs.pixels import PIXEL_SCALE, PIXEL_ZERO
from edgefas.graphs.transformer import Linear, find_attentions, find_linears, simplify
from edgefas.graphs.wiring import Wiring, replace_nodes

_MAX_PAIR = 127
"""The largest sum of the weights of inputs 2k and 2k + 1.

An x86 without VNNI adds their two products in 16 bits, and a larger sum could saturate. Limiting
the pair leaves finer steps than limiting each weight to seven bits would.
"""
_FEEDBACK = 0.25
"""About this share of the weights' rounding noise is left after error feedback."""
_HEADROOM = 1.15
"""Ranges are this much wider than the calibration pictures need. Clipping costs far more than
rounding does: with ranges 15% too narrow, DINOv2's error is seven times as large."""
_CLASS_TOKEN_REPEATS = 5
"""Extra copies of the class token in the statistics. It is one row in about ninety, but decides
much of the result."""
_MAX_BATCH = 16  # It is small because every layer's input is in memory at once.


class _Statistics:
    """Collects the range and mean of each channel of one layer's input, and their covariance."""

    def __init__(self, channels: int) -> None:
        self.low = np.full(channels, np.inf, np.float32)
        self.high = -self.low
        self._count, self._sum = 0, np.zeros(channels)
        self._products = np.zeros((channels, channels))

    def add(self, tokens: NDArray[np.float32]) -> None:
        first = tokens[:, :1].repeat(_CLASS_TOKEN_REPEATS, 1)
        rows = np.concatenate([first, tokens], 1).reshape(-1, len(self.low))
        self.low, self.high = np.minimum(self.low, rows.min(0)), np.maximum(self.high, rows.max(0))
        self._count += len(rows)
        self._sum += rows.sum(0, dtype=np.float64)
        self._products += rows.T @ rows

    @property
    def mean(self) -> Floats:
        return self._sum / self._count

    @property
    def covariance(self) -> Floats:
        return self._products / self._count - np.outer(self.mean, self.mean)


def _affine_parameters(wiring: Wiring, name: str) -> list[tuple[onnx.NodeProto, int]]:
    """Find the gains and the offsets whose last columns scale and shift this tensor's channels.

    Each is a node and the place of its input. The list is empty if there are none.
    """
    producer = wiring.producers[name]
    if len(wiring.consumers[name]) > 1:
        return []
    if producer.op_type == "LayerNormalization" and len(producer.input) == 3:
        return [(producer, 1), (producer, 2)]
    for attention in find_attentions(wiring):
        if attention.output == name:  # a weighted mean of the values, the last third of a layer
            bias = wiring.producers[attention.split.input[0]]
            return [(wiring.producers[bias.input[0]], 1), (bias, 1)]
    return []


def _is_scaling(wiring: Wiring, node: onnx.NodeProto) -> bool:
    is_private = len(wiring.consumers[node.output[0]]) == 1
    return is_private and node.op_type == "Mul" and node.input[1] in wiring.constants


def _pair_sums(weights: Floats) -> Floats:
    """Return for each pair of neighbouring inputs the largest magnitude that its weights sum to."""
    even, odd = weights[0::2], weights[1::2]
    return np.maximum(np.abs(even + odd), np.maximum(np.abs(even), np.abs(odd)))


def _round_weights(weights: Floats, covariance: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Return the INT8 levels of (inputs, outputs) weights, and each output's step."""
    steps = (_pair_sums(weights).max(0).clip(1e-20) / (_MAX_PAIR - 2)).astype(np.float32)
    levels = np.rint(round_with_feedback(weights.T, covariance, steps).T / steps)
    # Error feedback can carry a pair a little past the limit.
    levels[0::2] -= np.sign(levels[0::2]) * (_pair_sums(levels) - _MAX_PAIR).clip(0)
    return levels.astype(np.int8), steps


def _input_grid(low: Floats, high: Floats) -> tuple[np.float32, np.uint8]:
    """Return the step and the zero point that cover all channels."""
    bottom, top = min(low.min(), 0), max(high.max(), 0)
    step = np.float32(max(top - bottom, 1e-9) / 254)
    # A zero point of 0 would mean a ReLU to `to_float`.
    return step, np.uint8(max(np.ceil(-bottom / step), 1))


def _smoothing_scales(low: Floats, high: Floats, variances: Floats, weights: Floats) -> Floats:
    """Choose what to divide each channel by, for the least rounding noise in the layer's output.

    A smaller divisor rounds the channel more finely, and its weights more coarsely.
    """
    power = np.square(weights).sum(1).clip(1e-20)
    magnitudes = np.maximum(high, -low)
    magnitudes = magnitudes.clip(1e-3 * magnitudes.max() + 1e-12)
    # These scales would balance the two noises, if no channel had to fit within the range.
    balanced = ((variances + variances.mean() / 100 + 1e-20) / (power + power.mean() / 100)) ** 0.25
    balanced = (balanced / np.median(balanced / magnitudes)).astype(np.float32)

    def noise(scales: Floats) -> float:
        step, _ = _input_grid(low / scales, high / scales)
        steps = _pair_sums(weights * scales[:, None]).max(0) / _MAX_PAIR
        of_weights = _FEEDBACK * np.square(steps).sum() * (variances / scales**2).sum()
        return float(step**2 * (power * scales**2).sum() + of_weights)

    scales = min((np.maximum(magnitudes, balanced * 1.3**n) for n in range(-3, 10)), key=noise)
    return scales / np.median(scales)  # Scales near 1 keep the FP16 variant in range.


def _quantise_linear(wiring: Wiring, linear: Linear, seen: _Statistics) -> list[onnx.NodeProto]:
    """Return the nodes that take the place of the layer's product."""
    graph, (source, _), (output,) = wiring.graph, linear.product.input, linear.product.output
    weights, bias = (wiring.value(node.input[1]) for node in linear)
    covariance, earlier = seen.covariance, _affine_parameters(wiring, source)
    centres = (seen.high + seen.low) / 2 if earlier else np.zeros_like(seen.low)
    low, high = _HEADROOM * (seen.low - centres), _HEADROOM * (seen.high - centres)
    scales = _smoothing_scales(low, high, covariance.diagonal().clip(0), weights)
    nodes, producer = [], wiring.producers[source]
    if earlier:
        gains, offsets = (wiring.value(node.input[place]).copy() for node, place in earlier)
        own = slice(-len(scales), None)
        gains[..., own] /= scales
        offsets[own] = (offsets[own] - centres) / scales
        for (node, place), values in zip(earlier, (gains, offsets), strict=True):
            wiring.set_input(node, place, values)
    elif _is_scaling(wiring, producer):  # as in a graph that was quantised before
        wiring.set_input(producer, 1, wiring.value(producer.input[1]) / scales)
    else:
        factors = constant(graph, f"{output}_gains", 1 / scales)
        nodes.append(helper.make_node("Mul", [source, factors], [f"{output}_smooth"]))
        source = f"{output}_smooth"
    step, zero = _input_grid(low / scales, high / scales)

    levels, steps = _round_weights(weights * scales[:, None], covariance / np.outer(scales, scales))
    bias = bias + seen.mean @ weights - (seen.mean - centres) / scales @ (levels * steps)
    wiring.set_input(linear.bias, 1, bias.astype(np.float32))
    grid = [constant(graph, f"{output}_step", step), constant(graph, f"{output}_zero", zero)]
    stored = [
        constant(graph, f"{output}_levels", levels),
        constant(graph, f"{output}_steps", steps),
        constant(graph, f"{output}_zeros", np.zeros(len(steps), np.int8)),
    ]
    return [
        *nodes,
        helper.make_node("QuantizeLinear", [source, *grid], [f"{output}_uint8"]),
        helper.make_node("DequantizeLinear", [f"{output}_uint8", *grid], [f"{output}_input"]),
        helper.make_node("DequantizeLinear", stored, [f"{output}_weights"], axis=1),
        helper.make_node("MatMul", [f"{output}_input", f"{output}_weights"], [output]),
    ]


def _dequantised_pixels(graph: onnx.GraphProto) -> dict[str, list[onnx.NodeProto]]:
    """Return the change that makes the graph start by dequantising its pixels.

    Every stored INT8 graph starts like this, and deriving the other variants relies on it.
    """
    image = next(node.output[0] for node in graph.node if node.op_type == "Transpose")
    grid = [
        constant(graph, "pixels_step", np.float32(PIXEL_SCALE)),
        constant(graph, "pixels_zero_point", np.uint8(PIXEL_ZERO)),
    ]
    return {
        image: [
            helper.make_node("Transpose", ["pixels"], ["pixel_planes"], perm=[0, 3, 1, 2]),
            helper.make_node("DequantizeLinear", ["pixel_planes", *grid], [image]),
        ]
    }


def quantise_transformer(model: onnx.ModelProto, batches: Sequence[NDArray[np.uint8]]) -> None:
    """Give the linear layers of a float transformer INT8 weights and inputs, in standard ONNX.

    Args:
        model: A float transformer that takes `pixels`. It is changed in place.
        batches: Calibration pictures, (N, H, W, 3). A few hundred are enough.
    """
    simplify(model, batches[0][:1])
    graph, wiring = model.graph, Wiring(model.graph)
    linears = [
        linear
        for linear in find_linears(wiring)
        if wiring.constants[linear.product.input[1]].dims[0] % 2 == 0  # see _MAX_PAIR
    ]
    seen = {
        product.input[0]: _Statistics(wiring.constants[product.input[1]].dims[0])
        for product, _ in linears
    }
    pictures = np.concatenate(batches)
    pictures = np.concatenate([pictures, varied(pictures)])
    for tensors in read_intermediates(
        model, seen, np.array_split(pictures, len(pictures) // _MAX_BATCH + 1)
    ):
        for name, tokens in tensors.items():
            seen[name].add(tokens)
    changes = _dequantised_pixels(graph)
    # The last layer goes first, since smoothing its input changes the weights of the one before.
    for linear in reversed(linears):
        changes[linear.product.output[0]] = _quantise_linear(
            wiring, linear, seen[linear.product.input[0]]
        )
    replace_nodes(graph, changes)
