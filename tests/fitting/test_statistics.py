import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, norm

from edgefas import Gaussians
from edgefas.calibration.tracks import set_aside
from edgefas.fitting.bounds import CERTAINTY, tracks_needed, upper_quantile
from edgefas.fitting.gaussians import adapt_gaussian, add_gaussian, fit_gaussians
from edgefas.fitting.thresholds import fit_probability, fit_thresholds
from edgefas.pipeline.scores import FaceScores


@pytest.mark.parametrize(
    ("tracks", "frames", "rate"), [(45, 20, 0.05), (300, 1, 0.05), (120, 8, 0.2)]
)
def test_the_bound_holds_as_often_as_it_claims(tracks, frames, rate):
    rng, held, plain_held = np.random.default_rng(1), [], []
    for _ in range(1500):
        # A standard normal score, nearly all of it the track's own.
        scores = 0.96 * rng.normal(size=(tracks, 1)) + 0.28 * rng.normal(size=(tracks, frames))
        found = upper_quantile(scores.ravel(), np.arange(tracks).repeat(frames), rate)
        held.append(found.is_bounded and found.value >= norm.isf(rate))
        plain_held.append(np.quantile(scores, 1 - rate) >= norm.isf(rate))
    standard_error = np.sqrt(CERTAINTY * (1 - CERTAINTY) / len(held))
    assert CERTAINTY - 2 * standard_error <= np.mean(held) < 0.97
    assert np.mean(plain_held) < 0.6


@given(st.integers(1, 3000), st.floats(0.005, 0.6))
def test_the_order_statistic_is_scipys(count, rate):
    found = upper_quantile(np.arange(count), np.arange(count), rate)
    assert found.is_bounded == (count >= tracks_needed(rate))
    if found.is_bounded:
        above = count - 1 - found.value
        assert binom.cdf(above, count, rate) <= 1 - CERTAINTY < binom.cdf(above + 1, count, rate)


@given(st.floats(0.005, 0.6))
def test_a_second_threshold_needs_more_tracks(rate):
    count = tracks_needed(rate, 2)
    assert binom.cdf(1, count, rate) <= 1 - CERTAINTY < binom.cdf(1, count - 1, rate)
    for n in (count - 1, count):
        assert upper_quantile(np.arange(n), np.arange(n), rate, 2).is_bounded == (n == count)


def test_the_bound_holds_for_two_thresholds_together():
    rng, held = np.random.default_rng(1), []
    for first, second in rng.uniform(size=(1500, 2, 120)):
        found = upper_quantile(second, np.arange(120), 0.05, 2)
        held.append(1 - first.max() * found.value <= 0.05)
    assert np.mean(held) >= CERTAINTY


def test_many_frames_of_one_person_are_too_little_data():
    assert upper_quantile(np.arange(10_001), np.zeros(10_001, int), 0.05) == (9500, 1, False)


def test_platt_scaling_finds_the_true_odds_whatever_the_class_sizes():
    live, attacks = (
        norm.ppf(np.linspace(0, 1, n + 2)[1:-1]) + mean for n, mean in ((9000, 4), (2000, 2))
    )
    assert fit_probability(live, attacks) == pytest.approx((2, -6), rel=0.02)
    assert np.isfinite(fit_probability([30] * 10, [-30] * 10)).all()
    assert fit_probability(attacks, live) is None


def covariance(gaussians, index):
    return np.linalg.inv(gaussians.factors[index].T @ gaussians.factors[index])


def test_adapting_is_the_mixture_of_the_trained_and_the_site():
    rng = np.random.default_rng(0)
    trained, site = rng.normal(size=(200_000, 3)), rng.normal(2, 3, (200_000, 3))
    old = Gaussians([[0, 0, 0], [5, 5, 5]], [np.eye(3)] * 2)
    new = adapt_gaussian(old, 0, site, tracks=10)  # as much as the prior is worth
    both = np.vstack([trained, site])
    np.testing.assert_allclose(new.means, [both.mean(0), [5, 5, 5]], atol=0.02)
    np.testing.assert_allclose(covariance(new, 0), np.cov(both.T), atol=0.03)


def test_adapting_again_and_again_leaves_a_spread_in_every_direction():
    gaussians = Gaussians([np.zeros(32)], [np.eye(32)])
    site = np.random.default_rng(0).normal(size=(12, 32))
    for _ in range(200):
        gaussians = adapt_gaussian(gaussians, 0, site, tracks=12)
    assert np.linalg.eigvalsh(covariance(gaussians, 0)).min() > 0.99


def test_a_new_gaussian_claims_its_own_kind_from_fewer_examples_than_dimensions():
    rng = np.random.default_rng(0)
    live, masks = rng.normal(size=(900, 64)), rng.normal(size=(200, 64)) + 0.8
    old = fit_gaussians(live, np.zeros(900, int), 1)
    new = add_gaussian(old, 0, masks[:24], live[:300])
    np.testing.assert_array_equal(new.distances(live)[:, 0], old.distances(live)[:, 0])
    assert new.confidence(masks[24:])[1].mean() > 0.95 > 0.05 > new.confidence(live)[1].mean()


@given(st.lists(st.integers(1, 9), min_size=4, max_size=30))
def test_a_track_is_never_on_both_sides(lengths):
    tracks = np.arange(len(lengths)).repeat(lengths)
    aside = set_aside(np.full(len(tracks), "live"), tracks, 0.25)
    assert len(set(tracks[aside])) == len(lengths) // 4
    assert not set(tracks[aside]) & set(tracks[~aside])


def test_training_thresholds():
    def scores(logits):
        return [FaceScores([], None, 1, x, x - 1, 1, 100 - x, 0) for x in logits]

    live, attacks = scores(range(-2, 19)), scores([9, 5, 1, *[-9] * 7])
    fitted = fit_thresholds(live, attacks, 0.2, 0.05)
    assert fitted.live_logit == pytest.approx(3, abs=1e-4)
    assert (fitted.spoof_logit, fitted.min_face_logit, fitted.max_distance) == (-1, -2, 101)
    assert fit_thresholds(live, attacks, 0, 0.05).live_logit > 9
    assert fit_thresholds(live, attacks, 0.5, 0.05).live_logit == 0
