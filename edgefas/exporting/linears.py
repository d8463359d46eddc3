"""INT8 for a transformer's linear layers. Attention, norms and the residual sums stay float.

Every scale is fixed here, so a picture's result does not depend on the others in its batch.
A few channels are up to a hundred times louder than the rest, above all in the register tokens.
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
"""An x86 without VNNI adds the products of inputs 2k and 2k + 1 in 16 bits, which saturate unless
their two weights sum to at most this. That leaves finer steps than seven bits for each would."""
_FEEDBACK = 0.25
"""About this share of the weights' rounding noise is left after error feedback."""
_HEADROOM = 1.15
"""Ranges are this much wider than the calibration pictures need. Clipping costs far more than
rounding does: with ranges 15% too narrow, DINOv2's error is seven times as large."""
_CLASS_TOKEN_REPEATS = 5
"""The class token is one row in about ninety, but decides much of the result."""
_MAX_BATCH = 16  # every layer's input is in memory at once


class _Statistics:
    """Each channel's range and mean, and the covariance, of one layer's input."""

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
    writer = wiring.writers[name]
    if len(wiring.readers[name]) > 1:
        return []
    if writer.op_type == "LayerNormalization" and len(writer.input) == 3:
        return [(writer, 1), (writer, 2)]
    for attention in find_attentions(wiring):
        if attention.output == name:  # a weighted mean of the values, the last third of a layer
            bias = wiring.writers[attention.split.input[0]]
            return [(wiring.writers[bias.input[0]], 1), (bias, 1)]
    return []


def _is_scaling(wiring: Wiring, node: onnx.NodeProto) -> bool:
    is_private = len(wiring.readers[node.output[0]]) == 1
    return is_private and node.op_type == "Mul" and node.input[1] in wiring.constants


def _pair_sums(weights: Floats) -> Floats:
    """For each pair of neighbouring inputs, the largest magnitude that its weights can sum to."""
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


def _spreads(low: Floats, high: Floats, variances: Floats, weights: Floats) -> Floats:
    """Choose what to divide each channel by, for the least rounding noise in the layer's output.

    Dividing by less rounds the channel more finely, and its weights more coarsely.
    """
    power = np.square(weights).sum(1).clip(1e-20)
    reaches = np.maximum(high, -low)
    reaches = reaches.clip(1e-3 * reaches.max() + 1e-12)
    # These spreads would balance the two noises, if no channel had to fit within the range.
    balanced = ((variances + variances.mean() / 100 + 1e-20) / (power + power.mean() / 100)) ** 0.25
    balanced = (balanced / np.median(balanced / reaches)).astype(np.float32)

    def noise(spreads: Floats) -> float:
        step, _ = _input_grid(low / spreads, high / spreads)
        steps = _pair_sums(weights * spreads[:, None]).max(0) / _MAX_PAIR
        of_weights = _FEEDBACK * np.square(steps).sum() * (variances / spreads**2).sum()
        return float(step**2 * (power * spreads**2).sum() + of_weights)

    spreads = min((np.maximum(reaches, balanced * 1.3**n) for n in range(-3, 10)), key=noise)
    return spreads / np.median(spreads)  # near 1, which keeps FP16 in range


def _quantise_linear(wiring: Wiring, linear: Linear, seen: _Statistics) -> list[onnx.NodeProto]:
    """Return the nodes that take the place of the layer's product."""
    graph, (source, _), (output,) = wiring.graph, linear.product.input, linear.product.output
    weights, bias = (wiring.value(node.input[1]) for node in linear)
    covariance, earlier = seen.covariance, _affine_parameters(wiring, source)
    centres = (seen.high + seen.low) / 2 if earlier else np.zeros_like(seen.low)
    low, high = _HEADROOM * (seen.low - centres), _HEADROOM * (seen.high - centres)
    spreads = _spreads(low, high, covariance.diagonal().clip(0), weights)
    nodes, writer = [], wiring.writers[source]
    if earlier:
        gains, offsets = (wiring.value(node.input[place]).copy() for node, place in earlier)
        own = slice(-len(spreads), None)
        gains[..., own] /= spreads
        offsets[own] = (offsets[own] - centres) / spreads
        for (node, place), values in zip(earlier, (gains, offsets), strict=True):
            wiring.set_input(node, place, values)
    elif _is_scaling(wiring, writer):  # as in a graph that was quantised before
        wiring.set_input(writer, 1, wiring.value(writer.input[1]) / spreads)
    else:
        factors = constant(graph, f"{output}_gains", 1 / spreads)
        nodes.append(helper.make_node("Mul", [source, factors], [f"{output}_smooth"]))
        source = f"{output}_smooth"
    step, zero = _input_grid(low / spreads, high / spreads)

    levels, steps = _round_weights(
        weights * spreads[:, None], covariance / np.outer(spreads, spreads)
    )
    bias = bias + seen.mean @ weights - (seen.mean - centres) / spreads @ (levels * steps)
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
    """Every stored INT8 graph starts like this, and the other forms rely on it."""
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
    # Last first, since smoothing a layer's input changes the float weights of the one before.
    for linear in reversed(linears):
        changes[linear.product.output[0]] = _quantise_linear(
            wiring, linear, seen[linear.product.input[0]]
        )
    replace_nodes(graph, changes)
