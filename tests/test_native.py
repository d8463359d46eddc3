"""Any arguments to the native entry points give a result of the right form, or a Python error."""

import contextlib

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from edgefas import _cpu

REFUSED = contextlib.suppress(ValueError, TypeError)
NUMBERS = st.floats(-40, 80, width=32) | st.floats(width=32)
EXTREMES = st.sampled_from([-1, 0, 2**31 - 1, -(2**31), 2**40])


def mostly(usual, odd=EXTREMES):
    return st.integers(0, 11).flatmap(lambda roll: usual if roll < 11 else odd)


@st.composite
def frames(draw):
    shape = (
        draw(st.integers(0, 36)),
        draw(st.integers(0, 36)),
        draw(st.sampled_from([1, 1, 2, 3, 4])),
    )
    pixels = np.full(shape, 77, np.uint8)
    steps = [draw(mostly(st.just(1), st.sampled_from([-1, 2, -3]))) for _ in shape]
    return pixels[:: steps[0], :: steps[1], :: steps[2]], draw(mostly(st.integers(0, 6)))


LEVELS = st.lists(
    st.tuples(mostly(st.sampled_from([0, 0, 32])), *[mostly(st.integers(1, 32))] * 2), max_size=2
)


@settings(max_examples=400)
@given(frames(), LEVELS, mostly(st.just(32)), mostly(st.just(64)))
def test_draw_levels(frame, levels, width, height):
    with REFUSED:
        canvas = _cpu.draw_levels(*frame, levels, width, height)
        assert canvas.shape == (1, height, width, 3)
        if frame[1] < 3:  # not YUV, so a flat frame stays flat
            assert set(np.unique(canvas)) <= {0, 77}


@settings(max_examples=300)
@given(frames(), LEVELS, st.data(), NUMBERS, mostly(st.integers(0, 9)))
def test_find_faces(frame, levels, data, threshold, most):
    sizes = [numbers * cells for numbers in (1, 1, 4, 10) for cells in (32, 8, 2)]
    outputs = [data.draw(arrays(np.float32, size, elements=NUMBERS)) for size in sizes]
    height = data.draw(mostly(st.just(64)))
    with REFUSED:
        faces = _cpu.find_faces(*frame, levels, 32, height, outputs, threshold, most)
        assert len(faces) <= most and np.isfinite(faces[:, :4]).all()


@settings(max_examples=400)
@given(
    frames(),
    arrays(np.float32, mostly(st.just((2, 16)), array_shapes(min_side=0)), elements=NUMBERS),
    st.tuples(mostly(st.integers(8, 40)), mostly(st.integers(1, 2)), NUMBERS, st.booleans()),
    mostly(st.integers(1, 3)),
)
def test_cut_views(frame, faces, geometry, threads):
    with REFUSED:
        views, quality = _cpu.cut_views(*frame, faces, geometry, threads)
        assert views.shape[:3] == (geometry[1], len(quality), geometry[0])
        assert frame[1] >= 3 or (views == 77).all()


@settings(max_examples=300)
@given(st.integers(0, 3), st.integers(0, 40), st.data(), mostly(st.integers(1, 3)))
def test_mahalanobis(count, width, data, threads):
    def draw(*shape, dtype=np.float32):
        return data.draw(arrays(dtype, mostly(st.just(shape), array_shapes(min_side=0))))

    dtype = data.draw(mostly(st.sampled_from(["f4", "f2"]), st.sampled_from(["f8", "i4", ">f4"])))
    means, factors, rows = (
        draw(count, width),
        draw(count, width, width),
        draw(5, width, dtype=dtype),
    )
    with REFUSED:
        confidence, nearest, _ = _cpu.Mahalanobis(means, factors, threads).score(rows, True, 0)
        assert np.isfinite(confidence).all() and (confidence <= 0).all()
        assert ((nearest >= -1) & (nearest < len(means))).all()
