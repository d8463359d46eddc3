import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import mahalanobis

from edgefas import InputError
from edgefas.training.classes import NEAREST_ATTACK, Classes
from edgefas.training.model import (
    SpoofNetwork,
    TrainableGaussians,
    dise_variance,
    kl_to_prior,
    triplet_loss,
)
from edgefas.training.recipe import built_in_recipes, load_recipe


@given(st.floats(-30, 6))
def test_the_variance_is_eq_1_as_printed(x):
    assert dise_variance(torch.tensor(x)).item() == pytest.approx(
        np.log(1 + np.exp(np.exp(x))), rel=1e-5
    )


def test_the_variance_and_its_gradient_never_overflow():
    x = torch.tensor([-1e4, 2.5, 5, 90, 1e4], requires_grad=True)
    dise_variance(x).sum().backward()
    assert dise_variance(x).isfinite().all() and x.grad.isfinite().all()


def test_the_kl_term_matches_torchs():
    variance = torch.tensor([0.7, 1, 4])
    normal = torch.distributions.Normal
    prior = torch.tensor([1, 1.5, 2])
    expected = torch.distributions.kl_divergence(
        normal(0, variance.sqrt()), normal(0, prior.sqrt())
    )
    assert kl_to_prior(variance, prior) == pytest.approx(expected.mean().item())


def test_the_head_is_eq_2s_temperature_scaling():
    network = SpoofNetwork(load_recipe("starter", ["backbone=test_resnet"]), False).eval()
    features = torch.randn(4, network.width, generator=torch.Generator().manual_seed(0))
    logit, variance = network.head(features).unbind(1)
    both = torch.cat([network.classifier(features), torch.zeros(4, 1)], 1)
    torch.testing.assert_close(logit.sigmoid(), (both / variance[:, None]).softmax(1)[:, 0])


def test_a_narrowed_resnet_keeps_the_weights_that_fit():
    def backbone(width):
        torch.manual_seed(0)
        return SpoofNetwork(load_recipe("starter", [f"last_width={width}"]), False).backbone

    whole, narrow = backbone(512), backbone(64)
    assert narrow(torch.zeros(1, 3, 96, 96)).shape == (1, 64)
    torch.testing.assert_close(narrow.conv1.weight, whole.conv1.weight)
    torch.testing.assert_close(
        narrow.layer4[1].conv1.weight, whole.layer4[1].conv1.weight[:64, :64]
    )


def test_trainable_gaussians_give_eq_3_and_cannot_grow():
    torch.manual_seed(0)
    gaussians = TrainableGaussians(2, 3, 5).double()
    for parameter in gaussians.parameters():
        parameter.data.normal_()
    features, views = torch.randn(4, 5).double(), [0, 1, 1, 0]
    distances = gaussians(features, torch.tensor(views)).detach()
    factors, means = gaussians.factors().detach().numpy(), gaussians.means.detach().numpy()
    np.testing.assert_allclose(np.linalg.det(factors), 1)
    for row, view in enumerate(views):
        for k, factor in enumerate(factors[view]):
            expected = mahalanobis(features[row].numpy(), means[view, k], factor.T @ factor) ** 2
            assert 5 * distances[row, k] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("distances", "gaussian", "loss"),
    [
        ([3, 2, 5], 0, 2),
        ([3, 9, 5], 0, 0),
        ([3, 2, 5], 2, 4),
        ([1, 4, 2], NEAREST_ATTACK, 2),
        ([9, 2, 2], NEAREST_ATTACK, 0),
        ([7], 0, 7),
    ],
)
def test_the_triplet_loss(distances, gaussian, loss):
    assert triplet_loss(torch.tensor([distances]).float(), torch.tensor([gaussian]), 1) == loss


@pytest.mark.parametrize(
    ("assignment", "names", "indices"),
    [
        ("attack", ("live", "print", "replay"), [0, 1, 2, NEAREST_ATTACK]),
        ("binary", ("live", "spoof"), [0, 1, 1, 1]),
        ("domain", ("live", "spoof:a", "spoof:b"), [0, 1, 2, 2]),
        ("one-class", ("known",), [0, 0, 0, 0]),
    ],
)
def test_the_four_assignments(assignment, names, indices):
    kinds = [("live", "a"), ("print", "a"), ("replay", "b"), ("spoof", "b")]
    classes = Classes.of(assignment, kinds)
    assert (classes.names, [classes.index(*kind) for kind in kinds]) == (names, indices)


def test_recipes_have_the_papers_values():
    assert built_in_recipes() == ["ca-fas", "dise", "single", "site", "starter", "teacher"]
    ca_fas, dise = load_recipe("ca-fas").schedule, load_recipe("dise").schedule
    assert (ca_fas.optimizer, ca_fas.momentum, ca_fas.weight_decay) == ("sgd", 0.9, 5e-4)
    schedule = dise.for_samples(159_063)
    assert (schedule.batch, schedule.steps) == (64, 198_829)
    rates = [schedule.rate_at(step) for step in (1499, 3000, 100_914, 198_829)]
    assert rates == pytest.approx([0.005, 0.01, 0.005, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("starter", "schedule.stepz=3", "schedule.stepz"),
        ("starter", "views.size=2", "views.size"),
        ("starter", "steps", "key=value"),
        ("nope", "a=1", "No recipe"),
    ],
)
def test_a_bad_recipe_names_the_key(name, change, message):
    with pytest.raises(InputError, match=message):
        load_recipe(name, [change])
