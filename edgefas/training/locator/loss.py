"""Defines the loss that the locator is trained on."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgefas.training.locator.distillation import DistillationLoss
from edgefas.training.locator.network import LocatorNetwork
from edgefas.training.pixels import normalise

_DISTILLATION_WEIGHT = 2.0


def _overlap(a: Tensor, b: Tensor) -> Tensor:
    """Return the IoU of pairs of boxes, each given as its centre and the logarithm of its size."""
    half_a, half_b = a[:, 2:].clamp(max=6).exp() / 2, b[:, 2:].exp() / 2
    low = torch.maximum(a[:, :2] - half_a, b[:, :2] - half_b)
    high = torch.minimum(a[:, :2] + half_a, b[:, :2] + half_b)
    shared = (high - low).clamp(min=0).prod(1)
    return shared / (4 * half_a.prod(1) + 4 * half_b.prod(1) - shared)


class LocatorLoss(nn.Module):
    """The network together with its training loss.

    The score learns the IoU of its own box, so suppression keeps the best box.
    """

    def __init__(self) -> None:
        super().__init__()
        self.network = LocatorNetwork()
        self.distillation = DistillationLoss()

    def forward(
        self, pixels: Tensor, role: Tensor, target: Tensor, *teacher: Tensor
    ) -> dict[str, Tensor]:
        """Compute the parts of the loss, by name.

        Args:
            pixels: uint8 NHWC pictures.
            role: Each cell's role from `cell_targets`, batched.
            target: Each cell's box and landmarks from `cell_targets`, batched.
            *teacher: The two results of `TeacherFeatures`, batched.
        """
        maps = self.network.features(normalise(pixels))
        cells = torch.cat(self.network.cells(maps), 1).float()
        positive = role == 1
        found, wanted = cells[positive][:, 1:], target[positive]
        count = max(len(found), 1)
        overlap = _overlap(found[:, :4], wanted[:, :4])

        logit = cells[..., 0]
        quality = torch.zeros_like(logit).masked_scatter(positive, overlap.detach())
        weight = torch.where(positive, 1.0, 2.5 * logit.detach().sigmoid() ** 1.5) * (role >= 0)
        score = functional.binary_cross_entropy_with_logits(logit, quality, weight, reduction="sum")

        size = wanted[:, 2:3].exp()
        box = (1 - overlap).sum() + 0.1 * (found[:, :4] - wanted[:, :4]).abs().sum()
        known = wanted[:, 4:].isfinite()
        landmarks = ((found[:, 4:] - wanted[:, 4:].nan_to_num()).abs() / size * known).sum()
        return {
            "score": score / count,
            "box": 2 * box / count,
            "marks": 0.5 * landmarks / count,
            "teacher": _DISTILLATION_WEIGHT * self.distillation(maps, *teacher),
        }
