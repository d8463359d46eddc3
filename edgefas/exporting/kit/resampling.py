"""Cuts pictures out of a frame in ONNX, with the arithmetic of csrc/resample and csrc/views.

ONNX's own Resize and RoiAlign filter in other ways, which would move the sharpness and the noise
that the gates test.
"""

from typing import NamedTuple

import numpy as np

from edgefas.exporting.formulas import FLOAT, INT64, UINT8, Tensor
from edgefas.pipeline.views import Views

_FRONTAL = np.array([[-0.2, -0.16], [0.2, -0.16], [0, 0.02], [-0.16, 0.15], [0.16, 0.15]], "f")
_FRONTAL_CENTRE_Y = 0.56


class Picture(NamedTuple):
    """A frame in a graph.

    Attributes:
        pixels: uint8, (H, W, 3).
        width: W, as a float.
        height: H, as a float.
    """

    pixels: Tensor
    width: Tensor
    height: Tensor


class Region(NamedTuple):
    """A rectangle in a frame, in pixels."""

    left: Tensor
    top: Tensor
    width: Tensor
    height: Tensor

    def clipped(self, width: Tensor, height: Tensor, side: Tensor | None = None) -> "Region":
        """Return the part that lies in a frame.

        Args:
            width: The frame's width.
            height: The frame's height.
            side: If given, the square of this side around the same centre is clipped instead.
        """
        spans = []
        for start, length, limit in (
            (self.left, self.width, width),
            (self.top, self.height, height),
        ):
            centre, reach = start + length / 2, (length if side is None else side) / 2
            low = (centre - reach).at_least(0).at_most(limit)
            spans.append((low, (centre + reach).at_least(low).at_most(limit) - low))
        (left, across), (top, down) = spans
        return Region(left, top, across, down)

    def area(self) -> Tensor:
        """Return the width times the height."""
        return self.width * self.height

    def context(self, views: Views, width: Tensor, height: Tensor) -> "Region":
        """Return the region of this box's context view, in a frame of this width and height."""
        return self.clipped(width, height, self.area().then("Sqrt") * views.context)


def counting(count: Tensor) -> Tensor:
    """Return 0, 1, ... up to `count` but without it, in its type."""
    return count.graph.add("Range", 0, count, 1)


def _taps(centres: Tensor, width: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
    """Return the pixels under a box filter along one axis, and their weights in 256ths."""
    width, centres = width.at_least(1), centres.with_axes(-1)
    low = (centres - width / 2).at_least(0).at_most(size - 1)
    high = (centres + width / 2).at_least(low + 1).at_most(size)
    places = low.then("Floor") + counting(width.then("Ceil") + 1)
    before, after = (
        ((edge.at_least(low).at_most(high) - low) / (high - low) * 256 + 0.5).then("Floor")
        for edge in (places, places + 1)
    )
    return places.at_most(size - 1).to(INT64), (after - before) / 256


def _blend(weights: Tensor, pixels: Tensor) -> Tensor:
    """Sum (..., T, M) pixels with (..., T) weights, and round. Floats hold these sums exactly."""
    # The cast drops the fraction.
    return ((weights.with_axes(-2) @ pixels.to(FLOAT)).then("Squeeze", [-2]) + 0.5).to(UINT8)


def resample(
    frame: Picture, region: Region, width: Tensor, height: Tensor, is_area: bool
) -> Tensor:
    """Scale a region of a frame to (height, width, 3).

    Args:
        frame: The frame.
        region: The region, which lies in it.
        width: The width of the result, as a float.
        height: Its height.
        is_area: Whether to average all the pixels that a new one covers. Else it is bilinear.
    """
    graph = width.graph

    def taps(start: Tensor, length: Tensor, count: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
        step = length / count
        centres = start + (counting(count) + 0.5) * step
        return _taps(centres, step if is_area else graph.constant(1), size)

    rows, row_weights = taps(region.top, region.height, height, frame.height)
    columns, column_weights = taps(region.left, region.width, width, frame.width)
    left, right = columns.reduce("Min", 0, 1), columns.reduce("Max", 0, 1) + 1
    strip = frame.pixels.take(rows, 0).then("Slice", left.with_axes(0), right.with_axes(0), [2])
    tall = _blend(row_weights, strip.then("Reshape", [0, 0, -1])).then("Reshape", [0, -1, 3])
    wide = tall.then("Transpose", perm=[1, 0, 2]).then("Reshape", [0, -1]).take(columns - left, 0)
    return (
        _blend(column_weights, wide).then("Reshape", [0, -1, 3]).then("Transpose", perm=[1, 0, 2])
    )


def _aligned(frame: Picture, landmarks: Tensor, size: int) -> Tensor:
    """Cut the face view by the similarity that takes a frontal face's points to the landmarks."""
    points = landmarks.then("Reshape", [5, 2])
    centre = points.reduce("Mean", 0)
    turned = _FRONTAL[:, ::-1] * np.array([-1, 1], np.float32)
    a, b = (
        ((points - centre) * axis).reduce("Sum", 0, 1) / np.square(_FRONTAL).sum()
        for axis in (_FRONTAL, turned)
    )
    u = (np.arange(size, dtype=np.float32) + np.float32(0.5)) / np.float32(size)
    u, v = u - np.float32(0.5), u[:, None] - np.float32(_FRONTAL_CENTRE_Y)
    step = (a * a + b * b).then("Sqrt") / size
    columns, column_weights = _taps(centre.take(0) + a * u - b * v, step, frame.width)
    rows, row_weights = _taps(centre.take(1) + b * u + a * v, step, frame.height)
    places = rows.with_axes(-1) * frame.width.to(INT64) + columns.with_axes(-2)
    patches = frame.pixels.then("Reshape", [-1, 3]).take(places, 0).then("Reshape", [0, 0, 0, -1])
    return _blend(column_weights, _blend(row_weights, patches).then("Reshape", [0, 0, -1, 3]))


def cut_views(frame: Picture, box: Tensor, landmarks: Tensor, views: Views) -> list[Tensor]:
    """Cut one face's views, each as a batch of one picture.

    Args:
        frame: The frame.
        box: The face's x, y, w and h.
        landmarks: Its ten landmark coordinates.
        views: A stage's view settings.
    """
    region, size = Region(*box.columns(4)), box.graph.constant(views.size)
    cuts = [
        _aligned(frame, landmarks, views.size)
        if views.align
        else resample(frame, region.clipped(frame.width, frame.height), size, size, True)
    ]
    if views.count > 1:
        wide = region.context(views, frame.width, frame.height)
        cuts.append(resample(frame, wide, size, size, True))
    return [cut.then("Reshape", [1, views.size, views.size, 3]) for cut in cuts]
