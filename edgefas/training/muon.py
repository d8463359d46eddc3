"""Implements the Muon optimiser, which orthogonalises each momentum update."""

import torch
from torch import Tensor

_MOMENTUM = 0.95


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring a wide matrix's singular values near one, by five Newton-Schulz steps."""
    x = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.AdamW):
    """An optimiser that uses Muon for the filters of convolutions, and AdamW for the rest.

    It takes AdamW's arguments. Both kinds of update are of about the same size, so they share the
    learning rate and the weight decay.
    """

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Update every parameter from its gradient."""
        for group in self.param_groups:
            for weight in (p for p in group["params"] if p.ndim == 4):
                state = self.state[weight]
                if not state:  # AdamW cannot load a state that lacks a step.
                    state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
                momentum = state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
                update = orthogonalise(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
                size = 0.2 * max(update.shape) ** 0.5  # AdamW's updates have an RMS of about 0.2
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.view_as(weight), alpha=group["lr"] * size)
                weight.grad = None  # AdamW skips a parameter that has no gradient.
        super().step()
