"""Defines the anti-spoofing network, and the losses of the CA-FAS and DisE papers.

docs/papers.md describes both papers. The equation numbers are theirs.
"""

import math
from typing import Any

import timm
import torch
from timm.models import ResNet
from torch import Tensor, nn
from torch.nn import functional

from edgefas.errors import InputError
from edgefas.graphs.networks import CONTEXT_LOGIT, LOGIT
from edgefas.training.classes import NEAREST_ATTACK
from edgefas.training.pixels import normalise
from edgefas.training.recipe import Recipe

_RESNET_WIDTHS = 64, 128, 256, 512


def _narrowed(backbone: Any, name: str, width: int) -> Any:
    """Return a copy of a ResNet that keeps only the first `width` channels of its last stage."""
    if width == backbone.num_features:
        return backbone
    narrow = timm.create_model(name, num_classes=0, channels=(*_RESNET_WIDTHS[:-1], width))
    weights = backbone.state_dict()
    narrow.load_state_dict(
        {key: weights[key][(*map(slice, part.shape),)] for key, part in narrow.state_dict().items()}
    )
    return narrow


def make_backbone(recipe: Recipe, pretrained: bool) -> Any:
    """Create a timm model that takes BGR pictures and has no classifier.

    Args:
        recipe: Gives the model's name and the size of its input.
        pretrained: Whether to load its pretrained weights.

    Raises:
        InputError: timm does not know the model, or cannot load its weights.
    """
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
    if isinstance(backbone, ResNet) and backbone.num_features == _RESNET_WIDTHS[-1]:
        backbone = _narrowed(backbone, recipe.backbone, recipe.last_width)
    # Pretrained weights expect RGB. Reversing their channels once saves a swap on every frame.
    first = backbone.pretrained_cfg.get("first_conv") or ()
    for name in [first] if isinstance(first, str) else first:
        weight = backbone.get_submodule(name).weight
        weight.data = weight.data.flip(1)
    return backbone


def dise_variance(x: Tensor) -> Tensor:
    """Compute DisE's Eq. 1, ln(1 + exp(exp(x))), in a way that cannot overflow."""
    inner = x.clamp(max=20).exp()
    return inner + (1 + (-inner).exp()).log()


class SpoofNetwork(nn.Module):
    """The deployed network, which gives a view's features, live logit and variance.

    Args:
        recipe: Gives the backbone, the view's size and whether DisE is used.
        pretrained: Whether to load the backbone's pretrained weights.

    Attributes:
        size: The side of its input, in pixels.
        width: The number of features.
    """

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
        """Turn `features` into (N, 2): the logit over the variance (DisE's Eq. 2), and the
        variance.
        """
        logit = self.classifier(features)
        if self.uncertainty is None:
            return functional.pad(logit, (0, 1), value=1.0)
        variance = dise_variance(self.uncertainty(features))
        return torch.cat([logit / variance, variance], 1)

    def features(self, image: Tensor) -> Tensor:
        """Return the (N, width) features of the normalised pictures in `image`."""
        return self.backbone(image)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features and the head's output for the normalised pictures in `image`."""
        features = self.features(image)
        return features, self.head(features)


class TrainableGaussians(nn.Module):
    """The Gaussians of CA-FAS's Eq. 1, which are trained together with the network.

    Every determinant is held at 1, so no covariance can grow until all distances are small.

    Args:
        views: The number of views. Each has its own Gaussians.
        count: The number of Gaussians for each view.
        width: The number of features.
    """

    def __init__(self, views: int, count: int, width: int) -> None:
        super().__init__()
        self.means = nn.Parameter(torch.zeros(views, count, width))
        self.below = nn.Parameter(torch.zeros(views, count, width, width))
        self.log_diagonal = nn.Parameter(torch.zeros(views, count, width))

    def factors(self) -> Tensor:
        """Return the triangular factors of the inverse covariances, as (views, K, D, D)."""
        diagonal = (self.log_diagonal - self.log_diagonal.mean(-1, keepdim=True)).exp()
        return self.below.tril(-1) + torch.diag_embed(diagonal)

    def forward(self, features: Tensor, view: Tensor) -> Tensor:
        """Compute the squared Mahalanobis distances of Eq. 3, divided by the number of features.

        Args:
            features: (N, D), with a row for each example.
            view: Each example's view.

        Returns:
            (N, K) distances to the Gaussians of each example's view.
        """
        distances = features.new_zeros(len(features), self.means.shape[1])
        for index, (means, factors) in enumerate(zip(self.means, self.factors(), strict=True)):
            chosen = view == index
            whitened = (features[chosen] - means[:, None]) @ factors.mT
            distances[chosen] = whitened.square().mean(2).T
        return distances


def triplet_distances(distances: Tensor, gaussian: Tensor) -> tuple[Tensor, Tensor]:
    """Pick each example's two distances for the triplet loss.

    Args:
        distances: (N, K) distances to every Gaussian.
        gaussian: Each example's own Gaussian. NEAREST_ATTACK stands for all attack Gaussians.

    Returns:
        The distance to its own Gaussian, and the distance to the nearest other one.
    """
    columns = torch.arange(distances.shape[1], device=distances.device)
    own = torch.where(
        gaussian[:, None] == NEAREST_ATTACK, columns > 0, columns == gaussian[:, None]
    )
    positive = distances.masked_fill(~own, torch.inf).amin(1)
    negative = distances.masked_fill(own, torch.inf).amin(1)
    return positive, negative


def triplet_loss(distances: Tensor, gaussian: Tensor, margin: float) -> Tensor:
    """Compute CA-FAS's Eq. 2 with a hinge, without which it has no lower bound.

    A single Gaussian has no negative, so the loss is then the mean distance to it.

    Args:
        distances: (N, K) distances to every Gaussian.
        gaussian: Each example's own Gaussian.
        margin: How much nearer than any other its own Gaussian should be.
    """
    positive, negative = triplet_distances(distances, gaussian)
    if distances.shape[1] == 1:
        return positive.mean()
    return functional.relu(positive - negative + margin).mean()


def kl_to_prior(variance: Tensor, prior: Tensor | float = 1) -> Tensor:
    """Compute the variance's part of KL(N(s, variance) || N(0, prior)), averaged over a batch."""
    ratio = variance / prior
    return 0.5 * (ratio - ratio.log() - 1).mean()


def live_logits(head: Tensor, view: Tensor) -> Tensor:
    """Pick each row's live logit from the column of `head` that serves the row's `view`."""
    if head.shape[1] <= CONTEXT_LOGIT:
        return head[:, LOGIT]
    return torch.where(view == 0, head[:, LOGIT], head[:, CONTEXT_LOGIT])


def smoothed(live: Tensor, smoothing: float) -> Tensor:
    """Turn the flags in `live` into cross-entropy targets, with label `smoothing`."""
    return live.float() * (1 - smoothing) + smoothing / 2


class Objective(nn.Module):
    """A SpoofNetwork together with its training losses.

    Args:
        recipe: Gives the network and the weights of the losses.
        count: The number of Gaussians for each view.
        pretrained: Whether to load the backbone's pretrained weights.
        teacher: A trained network to distil from, if any.
    """

    def __init__(self, recipe: Recipe, count: int, pretrained: bool, teacher: Any = None) -> None:
        super().__init__()
        self.recipe = recipe
        self.network = SpoofNetwork(recipe, pretrained)
        self.gaussians = None
        if recipe.ca_fas.weight:
            self.gaussians = TrainableGaussians(recipe.views.count, count, self.network.width)
        # A list hides the teacher from torch, so it is neither trained nor saved with the student.
        self._teachers = [teacher] if teacher else []
        self._is_taught = False
        if teacher:
            self.to_teacher = nn.Linear(self.network.width, teacher.width)

    def on_step(self, progress: float) -> None:
        """Turn distillation on once `progress`, the share of the steps done, reaches its start."""
        teacher = self.recipe.teacher
        self._is_taught = bool(self._teachers and teacher and progress >= teacher.start)

    def _taught(self, image: Tensor, view: Tensor) -> tuple[Tensor, Tensor]:
        """Return the teacher's features and live probability."""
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
        """Return the losses by name. The arguments are the fields of `Example`, batched."""
        recipe, image = self.recipe, normalise(pixels)
        features = self.network.backbone(image).float()
        asked = slice(math.ceil(len(image) * recipe.teacher.share) if recipe.teacher else 0)
        taught = self._taught(image[asked], view[asked]) if self._is_taught else None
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
                own, _ = triplet_distances(self.gaussians(features.detach(), view), gaussian)
                losses["fit"] = own.mean()
            if taught is not None and recipe.teacher:
                losses["teacher"] = recipe.teacher.weight * cross_entropy(logit[asked], taught[1])
                likeness = functional.cosine_similarity(self.to_teacher(features[asked]), taught[0])
                losses["features"] = recipe.teacher.features * (1 - likeness).mean()
            elif self._teachers:
                # Every step reports the same losses, and gives every parameter a gradient.
                unused = 0 * self.to_teacher(features).sum()
                losses |= {"teacher": unused, "features": unused}
        return losses
