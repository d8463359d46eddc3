"""Defines the locator's network, whose plain convolutions run at full speed in INT8."""

import torch
from torch import Tensor, nn
from torch.nn import functional

STRIDES = (8, 16, 32)
HEAD_WIDTHS = (32, 64, 96)
OPTIONAL_BLOCK = "down16.2."
"""A block that smaller locators lack. Training can continue from them, and adds this block."""


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2 * (kernel % 2), bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(_conv(width, width), *_conv(width, width)[:2])
        # The block starts by changing nothing, so it can be added to a trained network.
        nn.init.zeros_(self.body.get_parameter("2.weight"))

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(x + self.body(x))


class LocatorNetwork(nn.Module):
    """A residual trunk and a feature pyramid, with one linear head for each stride.

    Widths are multiples of 16, the lane count of the INT8 kernels.
    """

    def __init__(self) -> None:
        super().__init__()
        self.down8 = nn.Sequential(_conv(3, 32, 4, 4), _conv(32, 32, 3, 2), _Residual(32))
        self.down16 = nn.Sequential(_conv(32, 64, 3, 2), _Residual(64), _Residual(64))
        self.down32 = nn.Sequential(_conv(64, 96, 3, 2), _Residual(96), _Residual(96))
        self.narrow32, self.merge16 = _conv(96, 64, 1), _conv(64, 64)
        self.narrow16, self.merge8 = _conv(64, 32, 1), _conv(32, 32)
        self.heads = nn.ModuleList(nn.Linear(width, 15) for width in HEAD_WIDTHS)
        for head in self.heads:
            assert isinstance(head, nn.Linear)
            nn.init.normal_(head.weight, std=0.01)
            head.bias.data = torch.tensor([-4.5, 0.5, 0.5, 1.1, 1.3] + [0.5] * 10)

    def features(self, image: Tensor) -> list[Tensor]:
        """Return the feature map that each stride's head reads, as (N, cells, width)."""
        at8 = self.down8(image)
        at16 = self.down16(at8)
        at32 = self.down32(at16)
        at16 = self.merge16(at16 + functional.interpolate(self.narrow32(at32), scale_factor=2.0))
        at8 = self.merge8(at8 + functional.interpolate(self.narrow16(at16), scale_factor=2.0))
        return [
            x.permute(0, 2, 3, 1).reshape(x.shape[0], -1, x.shape[1]) for x in (at8, at16, at32)
        ]

    def cells(self, maps: list[Tensor]) -> list[Tensor]:
        """Turn feature `maps` into (N, cells, 15): the score's logit, the box and 5 landmarks."""
        return [head(level) for head, level in zip(self.heads, maps, strict=True)]

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """Return the twelve outputs that a YuNet has, for the normalised pictures in `image`.

        A YuNet's score is sqrt(cls * obj), so both of those outputs hold our one score.
        """
        cells = self.cells(self.features(image))
        scores = [level[..., :1].sigmoid() for level in cells]
        boxes, landmarks = [c[..., 1:5] for c in cells], [c[..., 5:] for c in cells]
        return (*scores, *(score.clone() for score in scores), *boxes, *landmarks)
