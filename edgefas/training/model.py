"""The anti-spoofing network, and the losses of CA-FAS and DisE."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from edgefas.errors import InputError
from edgefas.graphs.networks import CONTEXT_LOGIT, LOGIT
from edgefas.training.classes import NEAREST_ATTACK
from edgefas.training.pixels import normalise
from edgefas.training.recipe import Recipe


def make_backbone(recipe: Recipe, pretrained: bool) -> Any:
    if not timm.is_model(recipe.backbone):
        raise InputError(f"timm has no model {recipe.backbone!r}. See timm.list_models().")
    options: dict[str, Any] = {"num_classes": 0}
    try:
        known = timm.get_pretrained_cfg(recipe.backbone)
        if known and known.fixed_input_size:
            options["img_size"] = recipe.views.size
        backbone: Any = timm.create_model(recipe.backbone, pretrained, **options)
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"Cannot load {recipe.backbone}: {error} Check the name and the connection."
        ) from error
    # Pretrained weights expect RGB; turning them round once spares every frame the swap.
    first = backbone.pretrained_cfg.get("first_conv") or ()
    for name in [first] if isinstance(first, str) else first:
        weight = backbone.get_submodule(name).weight
        weight.data = weight.data.flip(1)
    return backbone


def dise_variance(x: Tensor) -> Tensor:
    """DisE's Eq. 1, ln(1 + exp(exp(x))), rearranged so that the outer exp cannot overflow."""
    inner = x.clamp(max=20).exp()
    return inner + (1 + (-inner).exp()).log()


class SpoofNetwork(nn.Module):
    """What is deployed: a view's features, and its live logit and variance."""

    def __init__(self, recipe: Recipe, pretrained: bool) -> None:
        super().__init__()
        self.size = recipe.views.size
        self.backbone = make_backbone(recipe, pretrained).eval()
        layers = list(self.backbone.parameters())
        for layer in layers[: int(recipe.frozen * len(layers))]:
            layer.requires_grad = False
        with torch.no_grad():
            self.width: int = self.backbone(torch.zeros(1, 3, self.size, self.size)).shape[1]
        # For two classes, softmax depends only on the difference of the logits.
        self.classifier = nn.Linear(self.width, 1)
        self.uncertainty = None
        if recipe.dise.enabled:
            self.uncertainty = nn.Sequential(nn.Linear(self.width, 1), nn.BatchNorm1d(1))
            # Start near a variance of 1, where the loss is the plain cross-entropy.
            nn.init.constant_(self.uncertainty.get_parameter("1.weight"), 0.3)
            nn.init.constant_(self.uncertainty.get_parameter("1.bias"), -0.6)

    def head(self, features: Tensor) -> Tensor:
        """(N, 2): the logit divided by the variance, as in DisE's Eq. 2, and the variance."""
        logit = self.classifier(features)
        if self.uncertainty is None:
            return functional.pad(logit, (0, 1), value=1.0)
        variance = dise_variance(self.uncertainty(features))
        return torch.cat([logit / variance, variance], 1)

    def features(self, image: Tensor) -> Tensor:
        return self.backbone(image)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(image)
        return features, self.head(features)


class TrainableGaussians(nn.Module):
    """CA-FAS's Eq. 1. Every determinant is held at 1, so no covariance can grow to swallow all."""

    def __init__(self, views: int, count: int, width: int) -> None:
        super().__init__()
        self.means = nn.Parameter(torch.zeros(views, count, width))
        self.below = nn.Parameter(torch.zeros(views, count, width, width))
        self.log_diagonal = nn.Parameter(torch.zeros(views, count, width))

    def factors(self) -> Tensor:
        diagonal = (self.log_diagonal - self.log_diagonal.mean(-1, keepdim=True)).exp()
        return self.below.tril(-1) + torch.diag_embed(diagonal)

    def forward(self, features: Tensor, view: Tensor) -> Tensor:
        """Eq. 3, divided by the number of features: (N, K)."""
        distances = features.new_zeros(len(features), self.means.shape[1])
        for index, (means, factors) in enumerate(zip(self.means, self.factors(), strict=True)):
            chosen = view == index
            whitened = (features[chosen] - means[:, None]) @ factors.mT
            distances[chosen] = whitened.square().mean(2).T
        return distances


def own_and_rival(distances: Tensor, gaussian: Tensor) -> tuple[Tensor, Tensor]:
    """Each sample's distance to its own Gaussian, and to the nearest that is not its own."""
    columns = torch.arange(distances.shape[1], device=distances.device)
    own = torch.where(
        gaussian[:, None] == NEAREST_ATTACK, columns > 0, columns == gaussian[:, None]
    )
    return distances.masked_fill(~own, torch.inf).amin(1), distances.masked_fill(
        own, torch.inf
    ).amin(1)


def triplet_loss(distances: Tensor, gaussian: Tensor, margin: float) -> Tensor:
    """Eq. 2 with a hinge, without which it has no lower bound. One Gaussian can only pull."""
    own, rival = own_and_rival(distances, gaussian)
    return (own if distances.shape[1] == 1 else functional.relu(own - rival + margin)).mean()


def kl_to_prior(variance: Tensor, prior: Tensor | float = 1) -> Tensor:
    """The variance's part of KL(N(s, variance) || N(0, prior))."""
    ratio = variance / prior
    return 0.5 * (ratio - ratio.log() - 1).mean()


def live_logits(head: Tensor, view: Tensor) -> Tensor:
    """Each row's live logit, from the column that serves its view."""
    if head.shape[1] <= CONTEXT_LOGIT:
        return head[:, LOGIT]
    return torch.where(view == 0, head[:, LOGIT], head[:, CONTEXT_LOGIT])


def smoothed(live: Tensor, smoothing: float) -> Tensor:
    """The cross-entropy's targets."""
    return live.float() * (1 - smoothing) + smoothing / 2


class Objective(nn.Module):
    """The network with its losses."""

    def __init__(self, recipe: Recipe, count: int, pretrained: bool, teacher: Any = None) -> None:
        super().__init__()
        self.recipe = recipe
        self.network = SpoofNetwork(recipe, pretrained)
        self.gaussians = None
        if recipe.ca_fas.weight:
            self.gaussians = TrainableGaussians(recipe.views.count, count, self.network.width)
        # In a list, so that the teacher is neither trained nor saved with the student.
        self._teachers = [teacher] if teacher else []
        self._is_taught = False
        if teacher:
            self.to_teacher = nn.Linear(self.network.width, teacher.width)

    def on_step(self, progress: float) -> None:
        """Told before each step which share of the steps is done."""
        teacher = self.recipe.teacher
        self._is_taught = bool(self._teachers and teacher and progress >= teacher.start)

    def _taught(self, image: Tensor, view: Tensor) -> tuple[Tensor, Tensor]:
        """The teacher's features and live probability."""
        teacher = self._teachers[0].to(image.device)
        with torch.no_grad():
            resized = functional.interpolate(image, teacher.size, mode="bilinear")
            features = teacher.features(resized).float()
            with torch.autocast(image.device.type, enabled=False):
                return features, live_logits(teacher.head(features), view).sigmoid()

    def forward(
        self,
        pixels: Tensor,
        view: Tensor,
        live: Tensor,
        gaussian: Tensor,
        is_mask: Tensor,
        detail_lost: Tensor,
        face: Tensor,
    ) -> dict[str, Tensor]:
        """The losses by name, for a batch of the sampler's examples."""
        recipe, image = self.recipe, normalise(pixels)
        features = self.network.backbone(image).float()
        taught = self._taught(image, view) if self._is_taught else None
        with torch.autocast(pixels.device.type, enabled=False):
            logit, variance = self.network.head(features).unbind(1)
            cross_entropy = functional.binary_cross_entropy_with_logits
            losses = {"cross-entropy": cross_entropy(logit, smoothed(live, recipe.label_smoothing))}
            if recipe.dise.enabled:
                prior = 1 + recipe.dise.quality_prior * detail_lost.float()
                losses["kl"] = recipe.dise.kl_weight * kl_to_prior(variance, prior)
            if self.gaussians is not None:
                triplet = triplet_loss(
                    self.gaussians(features, view), gaussian, recipe.ca_fas.margin
                )
                losses["triplet"] = recipe.ca_fas.weight * triplet
                # Once the hinge is met nothing ties the Gaussians to the features. At a fixed
                # determinant this term is their likelihood; it does not move the network.
                own, _ = own_and_rival(self.gaussians(features.detach(), view), gaussian)
                losses["fit"] = own.mean()
            if taught is not None and recipe.teacher:
                losses["teacher"] = recipe.teacher.weight * cross_entropy(logit, taught[1])
                likeness = functional.cosine_similarity(self.to_teacher(features), taught[0])
                losses["features"] = recipe.teacher.features * (1 - likeness).mean()
            elif self._teachers:
                # Every step reports the same losses, and gives every parameter a gradient.
                unused = 0 * self.to_teacher(features).sum()
                losses |= {"teacher": unused, "features": unused}
        return losses
