"""A small face locator of plain convolutions, which INT8 hardware runs at full speed."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgefas.training.pixels import normalise

STRIDES = (8, 16, 32)
HEAD_WIDTHS = (32, 64, 96)


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2 * (kernel % 2), bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(_conv(width, width), *_conv(width, width)[:2])

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(x + self.body(x))


class LocatorNetwork(nn.Module):
    """Widths are multiples of 16, the lane count of the INT8 kernels."""

    def __init__(self) -> None:
        super().__init__()
        self.down8 = nn.Sequential(_conv(3, 32, 4, 4), _conv(32, 32, 3, 2), _Residual(32))
        self.down16 = nn.Sequential(_conv(32, 64, 3, 2), _Residual(64))
        self.down32 = nn.Sequential(_conv(64, 96, 3, 2), _Residual(96), _Residual(96))
        self.narrow32, self.merge16 = _conv(96, 64, 1), _conv(64, 64)
        self.narrow16, self.merge8 = _conv(64, 32, 1), _conv(32, 32)
        self.heads = nn.ModuleList(nn.Linear(width, 15) for width in HEAD_WIDTHS)
        for head in self.heads:
            assert isinstance(head, nn.Linear)
            nn.init.normal_(head.weight, std=0.01)
            head.bias.data = torch.tensor([-4.5, 0.5, 0.5, 1.1, 1.3] + [0.5] * 10)

    def cells(self, image: Tensor) -> list[Tensor]:
        """For each stride, (N, cells, 15): the score's logit, the box and five landmarks."""
        at8 = self.down8(image)
        at16 = self.down16(at8)
        at32 = self.down32(at16)
        at16 = self.merge16(at16 + functional.interpolate(self.narrow32(at32), scale_factor=2.0))
        at8 = self.merge8(at8 + functional.interpolate(self.narrow16(at16), scale_factor=2.0))
        maps = (
            x.permute(0, 2, 3, 1).reshape(x.shape[0], -1, x.shape[1]) for x in (at8, at16, at32)
        )
        return [head(level) for head, level in zip(self.heads, maps, strict=True)]

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """YuNet's twelve outputs. Its score is sqrt(cls * obj), so both are ours."""
        cells = self.cells(image)
        scores = [level[..., :1].sigmoid() for level in cells]
        boxes, landmarks = [c[..., 1:5] for c in cells], [c[..., 5:] for c in cells]
        return (*scores, *(score.clone() for score in scores), *boxes, *landmarks)


def _overlap(a: Tensor, b: Tensor) -> Tensor:
    """IoU of boxes given as centre and log size."""
    half_a, half_b = a[:, 2:].clamp(max=6).exp() / 2, b[:, 2:].exp() / 2
    low = torch.maximum(a[:, :2] - half_a, b[:, :2] - half_b)
    high = torch.minimum(a[:, :2] + half_a, b[:, :2] + half_b)
    shared = (high - low).clamp(min=0).prod(1)
    return shared / (4 * half_a.prod(1) + 4 * half_b.prod(1) - shared)


class LocatorLoss(nn.Module):
    """The score learns the IoU of its own box, so suppression keeps the best box."""

    def __init__(self) -> None:
        super().__init__()
        self.network = LocatorNetwork()

    def forward(self, pixels: Tensor, role: Tensor, target: Tensor) -> dict[str, Tensor]:
        """`role` is 1 at a face's cells, 0 at background and -1 where a cell is ignored."""
        cells = torch.cat(self.network.cells(normalise(pixels)), 1).float()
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
        return {"score": score / count, "box": 2 * box / count, "marks": 0.5 * landmarks / count}
