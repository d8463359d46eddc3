"""Fuzzes the native entry points: valid arguments must match a reference, and others must raise."""

from collections import Counter
from functools import partial

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from edgefas import _cpu
from edgefas.pipeline.frames import Format

EXTREMES = st.sampled_from([-1, 0, 2**31 - 1, -(2**31), 2**40])
# A canvas of 2**31 - 1 rows is valid, and would fill the memory.
ODD_SIDES = st.sampled_from([-1, 0, 31, -(2**31), 2**40])
ODD_SHAPES = array_shapes(min_side=0)
ANY_FLOAT = st.floats(width=32)
RANDOM = st.integers(0, 2**32).map(np.random.default_rng)


def mostly(usual, odd=EXTREMES):
    return st.sampled_from([usual] * 29 + [odd]).flatmap(lambda strategy: strategy)


def fits_int32(*numbers):
    return all(-(2**31) <= number < 2**31 for number in numbers)


def fuzz(case):
    """Make a test from a function that draws one case, checks it and says how it ended.

    The test also fails if too few cases were compared with the reference, or too few refused.
    """

    def test():
        endings = Counter()

        @settings(max_examples=400)
        @given(st.data())
        def run(data):
            endings[case(data.draw)] += 1

        run()
        assert endings["compared"] >= endings.total() / 4, endings
        assert endings["refused"] >= endings.total() / 20, endings

    return test


def refused(call):
    with pytest.raises((ValueError, TypeError)):
        call()
    return "refused"


@st.composite
def frames(draw):
    """Pixels from 60 to 199 inside a white border, which shows up if a kernel reads outside."""
    format = draw(mostly(st.integers(0, 6), st.sampled_from([-1, 7, 2**40])))
    down, across = (3, 2) if format >= Format.NV12 else (1, 1)
    rows, columns = (
        draw(mostly(st.integers(1, 36 // step).map(step.__mul__), st.integers(0, 5)))
        for step in (down, across)
    )
    channels = draw(mostly(st.integers(3, 4) if format < 2 else st.just(1), st.integers(1, 5)))
    pixels = np.full((rows + 2, columns + 2, channels), 255, np.uint8)[1:-1, 1:-1]
    pixels[...] = draw(RANDOM).integers(60, 200, pixels.shape)
    steps = [draw(mostly(st.just(1), st.sampled_from([-1, 2, -3]))) for _ in range(3)]
    return pixels[:: steps[0], :: steps[1], :: steps[2]], format


def is_valid_frame(pixels, format):
    (rows, columns, channels), (_, pixel, channel) = pixels.shape, pixels.strides
    if not (rows and columns and 0 <= format <= 6):
        return False
    if format >= Format.NV12:
        return rows % 3 == 0 and columns % 2 == 0 and pixel == 1
    if format == Format.GREY:
        return 1 <= pixel <= 4
    return channels >= 3 and channel == 1 and 3 <= pixel <= 4


def size_of(pixels, format):
    return np.array([pixels.shape[1], len(pixels) // 3 * 2 if format >= 3 else len(pixels)])


def assert_resized(found, pixels, format, resize):
    """Compare BGR pixels with the frame's planes, resized by `resize` and converted in floats."""
    pixels = pixels.astype(np.float32)
    if format < Format.NV12:
        order = [[0, 1, 2], [2, 1, 0], [0, 0, 0]][format]
        np.testing.assert_allclose(found, resize(pixels[..., order]), atol=2)
        return
    width, height = size_of(pixels, format)
    luma = resize(pixels[:height, :, [0, 0]])[..., 0]
    u, v = np.moveaxis(resize(pixels[height:, :, 0].reshape(-1, width // 2, 2)) - 128, 2, 0)
    if format in (Format.NV12, Format.NV12_BT709):
        luma, u, v = (luma - 16) * 255 / 219, u * 255 / 224, v * 255 / 224
    is_bt709 = format in (Format.NV12_BT709, Format.NV12_BT709_FULL)
    red_share, blue_share = (0.2126, 0.0722) if is_bt709 else (0.299, 0.114)
    red, blue = luma + 2 * (1 - red_share) * v, luma + 2 * (1 - blue_share) * u
    green = (luma - red_share * red - blue_share * blue) / (1 - red_share - blue_share)
    # The conversion multiplies the planes' rounding errors by up to 3.3.
    np.testing.assert_allclose(found, np.dstack([blue, green, red]).clip(0, 255), atol=6)


@st.composite
def levels(draw):
    """Each level has its own 32 rows of a 32 x 64 canvas, unless a number is odd."""
    tops = draw(mostly(st.sampled_from([[0], [0, 32]]), st.sampled_from([[], [32, 0], [0] * 5])))
    side = mostly(st.integers(1, 32))
    return [(draw(mostly(st.just(top))), draw(side), draw(side)) for top in tops]


def are_valid_levels(stack):
    bottoms = [0, *(top + height for top, _, height in stack)]
    return 1 <= len(stack) <= 4 and all(
        above <= top and 0 < width < 2**31 and 0 < height < 2**20 - top
        for above, (top, width, height) in zip(bottoms, stack, strict=False)
    )


@fuzz
def test_draw_levels(draw):
    frame, stack = draw(frames()), draw(levels())
    width, height = (draw(mostly(st.just(side), ODD_SIDES)) for side in (32, 64))
    call = partial(_cpu.draw_levels, *frame, stack, width, height)
    fits = fits_int32(width, height) and all(w <= width and y + h <= height for y, w, h in stack)
    if not (is_valid_frame(*frame) and are_valid_levels(stack) and fits):
        return refused(call)
    (canvas,) = call()
    assert canvas.shape == (height, width, 3)
    for top, w, h in stack:
        assert_resized(canvas[top : top + h, :w], *frame, partial(cv2.resize, dsize=(w, h)))
        canvas[top : top + h, :w] = 0
    assert not canvas.any()
    return "compared"


def decoded_faces(outputs, frame_size, stack, threshold):
    """Decode YuNet's outputs for a 32 x 64 canvas into face rows, best first."""
    faces = []
    for head, stride in enumerate((8, 16, 32)):
        for cell, (cls, obj, box, points) in enumerate(zip(*outputs[head::3], strict=True)):
            score = np.sqrt(np.nan_to_num(np.clip([cls, obj], 0, 1)).prod())
            row, column = divmod(cell, 32 // stride)
            top, *level_size = max([stack[0], *(s for s in stack if s[0] <= row * stride)])
            scale = frame_size / level_size
            corner = np.array([column * stride, row * stride - top]) * scale
            centre, size = corner + box[:2] * stride * scale, np.exp(box[2:]) * stride * scale
            landmarks = corner + points.reshape(5, 2) * stride * scale
            face = [*(centre - size / 2), *size, *landmarks.ravel(), score, 0]
            is_inside = (centre >= 0).all() and (centre < frame_size).all()
            if score >= threshold and is_inside and min(size) >= 1 and np.isfinite(face).all():
                faces.append(np.array(face))
    return sorted(faces, key=lambda face: -face[14])


def without_duplicates(faces):
    """Drop each face that overlaps a better one by over 0.3 IoU, or lies mostly inside it."""

    def hides(a, b):
        sides = np.minimum(a[:2] + a[2:4], b[:2] + b[2:4]) - np.maximum(a[:2], b[:2])
        shared, area = sides.clip(0).prod(), b[2:4].prod()
        return shared / (a[2:4].prod() + area - shared) > 0.3 or shared / area > 0.8

    kept = []
    for face in faces:
        if not any(hides(better, face) for better in kept):
            kept.append(face)
    return kept


def spoil(draw, array):
    """Put NaN, infinity or a huge number in a few places."""
    for _ in range(draw(st.integers(0, 2)) if array.size else 0):
        bad = draw(st.sampled_from([np.nan, np.inf, -np.inf, 1e30]))
        with np.errstate(over="ignore"):
            array.flat[draw(st.integers(0, array.size - 1))] = bad


@fuzz
def test_find_faces(draw):
    frame, stack, rng = draw(frames()), draw(levels()), draw(RANDOM)
    outputs = [rng.random((cells, n), np.float32) for n in (1, 1, 4, 10) for cells in (32, 8, 2)]
    for output in draw(st.lists(st.sampled_from(range(12)), max_size=3)):
        spoil(draw, outputs[output])
    height, max_faces = draw(mostly(st.just(64))), draw(mostly(st.integers(1, 9)))
    threshold = draw(mostly(st.floats(0.125, 0.75, width=32), ANY_FLOAT))
    call = partial(_cpu.find_faces, *frame, stack, 32, height, outputs, threshold, max_faces)
    if not (is_valid_frame(*frame) and are_valid_levels(stack) and height == 64 and max_faces >= 0):
        return refused(call)
    faces = call()
    assert len(faces) <= max_faces and np.isfinite(faces).all()
    if not 0.125 <= threshold <= 0.75:
        return "accepted"
    with np.errstate(all="ignore"):
        expected = without_duplicates(decoded_faces(outputs, size_of(*frame), stack, threshold))
    np.testing.assert_allclose(faces, np.reshape(expected[:max_faces], (-1, 16)), 1e-4, 1e-3)
    return "compared" if len(faces) else "accepted"


def area_average(plane, start, end, size):
    """Resize a window, given in shares of the plane, with a box filter at least a pixel wide."""
    weights = []
    for first, last, length in zip(start, end, plane.shape[1::-1], strict=True):
        step = (last - first) * length / size
        centres, reach = first * length + (np.arange(size)[:, None] + 0.5) * step, max(step, 1) / 2
        low, high = (centres - reach).clip(0, length - 1), (centres + reach).clip(1, length)
        covered = np.diff(np.arange(length + 1).clip(low, high))
        weights.append(covered / covered.sum(1, keepdims=True))
    return np.einsum("ux,vy,yxc->vuc", *weights, plane, optimize=True)


@fuzz
def test_cut_views(draw):
    frame, rng = draw(frames()), draw(RANDOM)
    size, count = draw(mostly(st.integers(8, 40))), draw(mostly(st.integers(1, 2)))
    context, align = draw(mostly(st.floats(1, 8, width=32), ANY_FLOAT)), draw(st.booleans())
    faces = np.full(draw(mostly(st.just((2, 16)), ODD_SHAPES)), np.nan, np.float32)
    threads = draw(mostly(st.integers(1, 3)))
    call = partial(_cpu.cut_views, *frame, faces, (size, count, context, align), threads)
    is_valid = faces.shape == (2, 16) and 8 <= size <= 1024 and count in (1, 2)
    if not (is_valid and is_valid_frame(*frame) and fits_int32(threads)):
        return refused(call)
    # The first face is a caller's box, which may reach past the frame. The second is any numbers.
    frame_size = size_of(*frame)
    centre, box_size = rng.uniform(0, 1, 2) * frame_size, rng.uniform(0.2, 1.5, 2) * frame_size
    faces[0, :4] = *(centre - box_size / 2), *box_size
    faces[1] = draw(st.lists(st.floats(-40, 80, width=32) | ANY_FLOAT, min_size=16, max_size=16))
    views, quality = call()
    assert (views.shape, quality.shape) == ((count, 2, size, size, 3), (2, 7))
    assert frame[1] >= Format.NV12 or 60 <= views.min() <= views.max() < 200
    if not 1 <= context <= 8:
        return "accepted"
    for view, sides in zip(views[:, 0], (box_size, context * box_size.prod() ** 0.5), strict=False):
        start, end = (((centre + way * sides / 2) / frame_size).clip(0, 1) for way in (-1, 1))
        assert_resized(view, *frame, partial(area_average, start=start, end=end, size=size))
    return "compared"


@fuzz
def test_mahalanobis(draw):
    count, width = (draw(mostly(st.integers(1, limit), st.just(0))) for limit in (3, 40))
    dtype = draw(mostly(st.sampled_from(["f4", "f2"]), st.sampled_from(["f8", "i4"])))
    rng, threads = draw(RANDOM), draw(mostly(st.integers(1, 3)))
    means, factors, rows = (
        rng.normal(size=draw(mostly(st.just(shape), ODD_SHAPES))).astype(kind)
        for shape, kind in (
            ((count, width), "f4"),
            ((count, width, width), "f4"),
            ((5, width), dtype),
        )
    )

    def call():
        return _cpu.Mahalanobis(means, factors, threads).score(rows, True, 0)

    shapes_agree = factors.shape == (*means.shape, *rows.shape[1:]) and means.ndim == rows.ndim == 2
    is_valid = shapes_agree and means.size and means.shape[1] == rows.shape[1]
    if not (is_valid and dtype in ("f4", "f2") and fits_int32(threads)):
        return refused(call)
    factors, has_bad_parameters = np.tril(factors), draw(st.integers(0, 5)) == 5
    for array in (rows, means, factors) if has_bad_parameters else (rows,):
        spoil(draw, array)
    confidence, nearest, distances = call()
    assert np.isfinite(confidence).all() and (confidence <= 0).all()
    assert ((nearest >= -1) & (nearest < len(means))).all()
    if has_bad_parameters:
        return "accepted"
    good = (np.abs(rows) < 1000).all(1)
    whitened = np.einsum("kij,nkj->nki", factors, rows[good, None].astype(float) - means)
    expected = (whitened**2).sum(2)
    np.testing.assert_allclose(distances[good], expected, 1e-4, 1e-6)
    np.testing.assert_allclose(confidence[good], -expected.min(1), 1e-4, 1e-6)
    np.testing.assert_array_equal(nearest[good], expected.argmin(1))
    assert (nearest[~good] == -1).all()
    return "compared"
