import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgefas.backends.session import Session
from edgefas.exporting.ranges import equalise_channels
from edgefas.exporting.rounding import LEVELS, round_with_feedback
from edgefas.graphs.derive import derive
from edgefas.graphs.networks import LOCATOR_OUTPUTS, Network
from edgefas.pipeline.locator import Locator


@given(st.integers(0, 99), st.integers(40, 300))
def test_feedback_beats_rounding_to_nearest_and_stays_on_the_grid(seed, width):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(999, 8)) @ rng.normal(size=(8, width)) + 0.1 * rng.normal(
        size=(999, width)
    )
    weights = rng.normal(size=(6, width)).astype(np.float32)
    step = np.abs(weights).max(1, keepdims=True) / LEVELS
    rounded = round_with_feedback(weights, inputs.T @ inputs)
    np.testing.assert_allclose(rounded / step, np.rint(rounded / step), atol=1e-4)
    np.testing.assert_allclose(np.abs(rounded).max(1), LEVELS * step[:, 0], rtol=1e-6)
    ours, nearest = (
        np.linalg.norm(inputs @ (w - weights).T) for w in (rounded, np.rint(weights / step) * step)
    )
    assert ours < 0.7 * nearest
    assert round_with_feedback(rounded, inputs.T @ inputs) == pytest.approx(rounded, abs=1e-6)


def test_equalising_changes_the_weights_but_no_output(portrait):
    model, pixels = derive(Locator.load().network.stored, "fp32"), portrait[None, :256, :320].copy()
    before = model.SerializeToString()
    equalise_channels(model, [pixels])
    after = model.SerializeToString()
    assert before != after
    for a, b in zip(
        *(Session(Network(g, LOCATOR_OUTPUTS), "fp32")(pixels) for g in (before, after)),
        strict=True,
    ):
        np.testing.assert_allclose(a, b, atol=1e-3)
