"""Turns an exported locator back into a network that can be trained."""

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from edgefas.errors import InputError
from edgefas.pipeline.locator import Locator
from edgefas.training.locator.network import OPTIONAL_BLOCK, LocatorNetwork
from edgefas.training.pixels import normalise

# Batch normalisation cancels a filter's scale, so any scale gives the same outputs. Training ends
# near this one, and the learning rate is chosen for it.
_WEIGHT_RMS = 0.06


def _stored_layers(locator: Locator) -> list[tuple[Tensor, Tensor]]:
    """Return the weight and bias of each convolution and then of each head, in network order."""
    graph = onnx.load_from_string(locator.network.graph("fp32")).graph
    stored = {t.name: torch.tensor(numpy_helper.to_array(t)) for t in graph.initializer}
    readers = {name: node for node in graph.node for name in node.input}
    convolutions, heads = [], []
    for node in graph.node:
        if node.op_type == "Conv":
            weight, *bias = (stored[name] for name in node.input[1:])
            # The exporter leaves out a bias of zeros, as a block that was never trained has.
            convolutions.append((weight, bias[0] if bias else torch.zeros(len(weight))))
        elif node.op_type == "MatMul":
            heads.append((stored[node.input[1]].T, stored[readers[node.output[0]].input[1]]))
    return convolutions + sorted(heads, key=lambda head: head[0].shape[1])


@torch.no_grad()
def restore_network(network: LocatorNetwork, locator: Locator, pixels: Tensor) -> None:
    """Load an exported locator's weights, so that the network gives the same outputs.

    The export folded each batch normalisation into its convolution. Here it is split off again,
    with the statistics of `pixels`, so that the outputs also stay the same in training mode.

    Args:
        network: The network to overwrite.
        locator: A locator from `edgefas train-locator`.
        pixels: Typical training pictures, uint8 NHWC.

    Raises:
        InputError: The locator has another architecture.
    """
    modules, stored = dict(network.named_modules()), _stored_layers(locator)
    if len(stored) < sum(isinstance(m, nn.Conv2d | nn.Linear) for m in modules.values()):
        modules = {name: m for name, m in modules.items() if not name.startswith(OPTIONAL_BLOCK)}
    layers = [m for m in modules.values() if isinstance(m, nn.Conv2d | nn.Linear)]
    if [layer.weight.shape for layer in layers] != [weight.shape for weight, _ in stored]:
        raise InputError(
            "Training can only start from a locator that `edgefas train-locator` made."
        )
    norms = (m for m in modules.values() if isinstance(m, nn.BatchNorm2d))
    folded = {}
    for layer, (weight, bias) in zip(layers, stored, strict=True):
        if isinstance(layer, nn.Linear):
            layer.load_state_dict({"weight": weight, "bias": bias})
            continue
        gain = weight.square().mean((1, 2, 3)).sqrt().clamp(min=1e-12) / _WEIGHT_RMS
        layer.weight.copy_(weight / gain[:, None, None, None])
        folded[next(norms)] = gain, bias

    def unfold(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
        gain, bias = folded[norm]
        variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
        state = {"weight": gain * (variance + norm.eps).sqrt(), "bias": gain * mean + bias}
        norm.load_state_dict(state | {"running_mean": mean, "running_var": variance})

    hooks = [norm.register_forward_pre_hook(unfold) for norm in folded]
    network.eval().features(normalise(pixels))
    for hook in hooks:
        hook.remove()
