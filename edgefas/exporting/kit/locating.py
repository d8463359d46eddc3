"""Finds a frame's faces in ONNX, by the rules of pipeline/locator.py and csrc/locate."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from edgefas._helpers import limits
from edgefas.exporting.formulas import DOUBLE, FLOAT, INT64, Tensor
from edgefas.exporting.kit.resampling import Picture, Region, counting, resample
from edgefas.pipeline.boxes import SCORE
from edgefas.pipeline.locator import MAX_LOCATOR_FACE, MIN_LOCATOR_FACE, SMALL_FRAME

MAX_OVERLAP, MAX_INSIDE = 0.3, 0.8
_MAX_LEVELS = 4
_ROW = SCORE + 1
"""A face's row has its box, its landmarks and its score."""


def _padded(size: Tensor) -> Tensor:
    return (size / 32).then("Ceil") * 32


def _draw_canvas(frame: Picture, min_face_size: float) -> tuple[Tensor, Tensor]:
    """Draw the levels that `plan_canvas` plans, and give each row's top, width and height."""
    graph, zero = frame.pixels.graph, frame.pixels.graph.constant(0)
    # The plan is made in doubles, so that it rounds as Python's does.
    sides = graph.stack([frame.width, frame.height]).to(DOUBLE)
    scale = (
        (SMALL_FRAME / sides.reduce("Max", 0)).at_least(MIN_LOCATOR_FACE / min_face_size).at_most(1)
    )

    def size_at(scale: Tensor) -> list[Tensor]:
        return (sides * scale).then("Round").at_least(1).to(FLOAT).columns(2)

    full_width = _padded(size_at(scale)[0])

    def add_level(_: Tensor, scale: Tensor, canvas: Tensor, levels: Tensor) -> Sequence[Tensor]:
        width, height = size_at(scale)
        level = resample(frame, Region(zero, zero, frame.width, frame.height), width, height, False)
        margins = graph.stack([0, 0, 0, _padded(height) - height, full_width - width, 0])
        top = levels.then("Shape").take(0).to(FLOAT)
        rows = graph.stack([top, width, height]).then(
            "Expand", graph.stack([_padded(height), 3]).to(INT64)
        )
        return (
            width.at_most(height) > MAX_LOCATOR_FACE,
            scale / 3,
            canvas.then("Concat", level.then("Pad", margins.to(INT64)), axis=0),
            levels.then("Concat", rows, axis=0),
        )

    no_rows = graph.constant(np.zeros((0, 1, 3), np.uint8))
    _, canvas, levels = graph.loop(
        _MAX_LEVELS,
        True,
        add_level,
        (scale, []),
        (no_rows.then("Expand", graph.stack([0, full_width, 3]).to(INT64)), ["top", "across", 3]),
        (graph.constant(np.zeros((0, 3), np.float32)), ["top", 3]),
    )
    # This Reshape also tells ONNX Runtime the rank, without which it picks slow convolutions.
    return canvas.with_axes(0).then("Reshape", [1, 0, 0, 3]), levels


def decode(
    outputs: Mapping[str, Tensor],
    canvas: Tensor,
    threshold: float,
    source: tuple[Picture, Tensor] | None = None,
) -> Tensor:
    """Turn each cell of the locator's outputs into a box, ten landmark coordinates and a score.

    Args:
        outputs: The locator's outputs, by name.
        canvas: Its input.
        threshold: The lowest score of a face. A cell that holds no face gets the score 0.
        source: The frame, and the level of each row of the canvas. Without them, the result is in
            the canvas's own pixels.

    Returns:
        (N, cells, 15) floats.
    """
    graph = canvas.graph
    _, height, width = canvas.then("Shape").columns(3)
    size = graph.stack(
        [source[0].width, source[0].height] if source else [width.to(FLOAT), height.to(FLOAT)]
    )
    heads = []
    for stride in (8, 16, 32):
        cells = counting(width / stride * (height / stride))
        row = cells / (width / stride)
        place = graph.stack([cells - row * (width / stride), row]).to(FLOAT)
        origin = place * stride
        if source:
            level = source[1].take(row * stride, 0)
            scale = size / level.take([1, 2])
            origin = (origin - level.take([0]) * np.array([0, 1], np.float32)) * scale
        step = scale * stride if source else graph.constant(np.full(2, stride, np.float32))
        box, five_times = outputs[f"bbox_{stride}"], [0, 1] * 5
        centre, sides = origin + box.take([0, 1]) * step, box.take([2, 3]).then("Exp") * step
        points = origin.take(five_times) + outputs[f"kps_{stride}"] * step.take(five_times)
        face = graph.add("Concat", centre - sides / 2, sides, points, axis=-1)
        squared = outputs[f"cls_{stride}"].then("Clip", 0, 1) * outputs[f"obj_{stride}"].then(
            "Clip", 0, 1
        )
        fits_x, fits_y = ((sides >= 1) & (centre >= 0) & (centre < size)).to(FLOAT).columns(2)
        is_sound = ((fits_x * fits_y > 0) & face.reduce("Sum", 2).is_finite()).with_axes(-1)
        is_face = is_sound & (squared >= float(np.square(np.float32(threshold))))
        score = graph.select((is_face, squared.then("Sqrt")), otherwise=0)
        heads.append(face.then("Concat", score, axis=-1))
    return graph.add("Concat", *heads, axis=1)


def _where(rows: Tensor, condition: Tensor) -> Tensor:
    return rows.take(condition.then("NonZero").take(0, 0), 0)


def _count(rows: Tensor) -> Tensor:
    return rows.then("Shape").take(0)


def _keep_best(_: Tensor, candidates: Tensor, kept: Tensor) -> Sequence[Tensor]:
    """Move the best candidate to the kept faces, and drop the candidates that it hides.

    ONNX's NonMaxSuppression would keep a box that lies inside a better one, such as an eye.
    """
    best = candidates
    for column, how in ((SCORE, "Max"), (1, "Min"), (0, "Min")):  # INT8 scores often tie.
        values = best.take(column)
        best = _where(best, values.equals(values.reduce(how, 0)))
    best = best.take([0], 0)
    (start, sides), (starts, all_sides) = (
        (r.take([0, 1]), r.take([2, 3])) for r in (best, candidates)
    )
    overlap = ((start + sides).at_most(starts + all_sides) - start.at_least(starts)).at_least(0)
    shared, own, areas = (pair.reduce("Prod", 1) for pair in (overlap, sides, all_sides))
    # The comparisons are written so that a NaN drops a candidate.
    stays = (shared <= MAX_OVERLAP * (own + areas - shared)) & (shared <= MAX_INSIDE * areas)
    rest = _where(candidates, stays)
    return _count(rest) > 0, rest, kept.then("Concat", best, axis=0)


def find_faces(
    frame: Picture, network: onnx.ModelProto, threshold: float, min_face_size: float
) -> Tensor:
    """Return a row of 15 floats for each face in a frame, largest first.

    Args:
        frame: The frame.
        network: A variant of the locator. It is used up.
        threshold: The lowest score of a face.
        min_face_size: The smallest face to look for, in pixels.
    """
    graph = frame.pixels.graph
    canvas, levels = _draw_canvas(frame, min_face_size)
    cells = decode(
        graph.network(network, {"pixels": canvas}), canvas, threshold, (frame, levels)
    ).take(0, 0)
    candidates = _where(cells, cells.take(SCORE) > 0)
    _, faces = graph.loop(
        limits.FACES,
        _count(candidates) > 0,
        _keep_best,
        (candidates, ["candidates", _ROW]),
        (graph.constant(np.zeros((0, _ROW), np.float32)), ["kept", _ROW]),
    )
    order = (faces.take(2) * faces.take(3)).then("TopK", _count(faces).with_axes(0))
    return faces.take(order, 0)
