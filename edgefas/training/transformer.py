"""Defines the second stage's network: a pretrained vision transformer that is lightly fine-tuned.

Frozen features judge a face's surroundings best, and tuned ones judge the face itself best. So only
the last blocks learn, and their features are held near those that they gave before.
"""

import copy
from collections.abc import Iterable

import torch
from timm.models import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from edgefas.errors import InputError
from edgefas.graphs.networks import NOT_MASK_LOGIT
from edgefas.training.model import live_logits, make_backbone, smoothed
from edgefas.training.pixels import normalise
from edgefas.training.recipe import Recipe

FACE_SHARE = 0.35
"""The face view's weight in the mean of the two views' logits. Its surroundings say more."""


class TransformerNetwork(nn.Module):
    """The deployed transformer, which gives a view's features and the four columns of its head.

    The columns are the face view's logit, a variance of 1, the context view's logit, and the logit
    that the face is not a mask.

    Args:
        recipe: Gives the backbone, the view's size and the `tuning` settings.
        pretrained: Whether to load the backbone's pretrained weights.

    Attributes:
        size: The side of its input, in pixels.
        width: The number of features.
        first_tuned: The index of the first block that is trained.

    Raises:
        InputError: The backbone is not a plain vision transformer.
    """

    def __init__(self, recipe: Recipe, pretrained: bool) -> None:
        super().__init__()
        assert recipe.tuning
        self.size, self.width = recipe.views.size, recipe.tuning.features
        self.backbone = make_backbone(recipe, pretrained)
        if not isinstance(self.backbone, VisionTransformer):
            raise InputError(f"tuning needs a plain vision transformer, not {recipe.backbone}.")
        self.first_tuned = max(len(self.backbone.blocks) - recipe.tuning.blocks, 0)
        self.backbone.requires_grad_(False)
        self.backbone.blocks[self.first_tuned :].requires_grad_(True)
        # Fewer features keep the Gaussians small, and let few faces fix them.
        self.embedding = nn.Linear(2 * self.backbone.embed_dim, self.width).requires_grad_(False)
        self.head = nn.Linear(self.width, 4)
        nn.init.zeros_(self.head.weight)
        self.head.bias.data = torch.tensor([0.0, 1, 0, 0])  # the variance stays 1
        # The policy takes the plain mean of the views' logits. Scaling them here weights that mean.
        share = FACE_SHARE if recipe.views.count > 1 else 0.5
        self.emphasis = nn.Buffer(torch.tensor([2 * share, 1, 2 - 2 * share, 1]), persistent=False)

    def frozen_tokens(self, image: Tensor) -> Tensor:
        """Run the normalised pictures in `image` up to the first tuned block."""
        backbone = self.backbone
        # timm has no public call that gives the tokens with their prefix and can be exported.
        tokens = backbone.norm_pre(backbone._pos_embed(backbone.patch_embed(image)))
        return backbone.blocks[: self.first_tuned](tokens)

    def pooled(self, tokens: Tensor, blocks: nn.Module | None = None) -> Tensor:
        """Run the last blocks, and join the class token with the mean patch token.

        Args:
            tokens: The result of `frozen_tokens`.
            blocks: Blocks to run in place of the tuned ones.
        """
        blocks = blocks or self.backbone.blocks[self.first_tuned :]
        tokens = self.backbone.norm(blocks(tokens))
        return torch.cat([tokens[:, 0], tokens[:, self.backbone.num_prefix_tokens :].mean(1)], 1)

    def features(self, image: Tensor) -> Tensor:
        """Return the (N, width) features of the normalised pictures in `image`."""
        return self.embedding(self.pooled(self.frozen_tokens(image)))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features and the head's output for the normalised pictures in `image`."""
        features = self.features(image)
        weight, bias = self.head.weight * self.emphasis[:, None], self.head.bias * self.emphasis
        return features, functional.linear(features, weight, bias)


class TransformerObjective(nn.Module):
    """A TransformerNetwork together with its training losses.

    Args:
        recipe: Gives the network and the weights of the losses.
        pretrained: Whether to load the backbone's pretrained weights.
    """

    gaussians = None
    """No Gaussians are trained here. They are fitted to the exported network's features."""

    def __init__(self, recipe: Recipe, pretrained: bool) -> None:
        super().__init__()
        self.recipe = recipe
        self.network = network = TransformerNetwork(recipe, pretrained)
        blocks = network.backbone.blocks[network.first_tuned :]
        self.original = copy.deepcopy(blocks).requires_grad_(False)
        self.spread = nn.Buffer(torch.ones(network.embedding.in_features))

    @torch.no_grad()
    def fit_embedding(self, batches: Iterable[Tensor]) -> None:
        """Set the embedding to the principal components of the standardised features.

        Args:
            batches: Training views, as uint8 NHWC.
        """
        network = self.network
        parts = [network.pooled(network.frozen_tokens(normalise(pixels))) for pixels in batches]
        self.set_embedding(torch.cat(parts))

    @torch.no_grad()
    def set_embedding(self, pooled: Tensor) -> None:
        """Do the same as `fit_embedding`, from the backbone's outputs.

        Args:
            pooled: The results of `TransformerNetwork.pooled` on training views.
        """
        network, pooled = self.network, pooled.double()
        mean, spread = pooled.mean(0), pooled.std(0).clamp(min=1e-6)
        directions = torch.linalg.eigh(((pooled - mean) / spread).T.cov())[1].T.flip(0)
        weight = directions[: network.width] / spread
        network.embedding.weight.copy_(weight)
        network.embedding.bias.copy_(-(weight * mean).sum(1))
        self.spread.copy_(spread)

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
        network, recipe = self.network, self.recipe
        assert recipe.tuning
        with torch.no_grad():
            tokens = network.frozen_tokens(normalise(pixels))
            before = network.pooled(tokens, self.original).float()
        pooled = network.pooled(tokens).float()
        with torch.autocast(pixels.device.type, enabled=False):
            head = network.head(network.embedding(pooled))
            target = smoothed(live, recipe.label_smoothing)
            cross_entropy = functional.binary_cross_entropy_with_logits
            # The mask head sees live faces and masks only, so that it need not explain prints.
            is_for_mask_head = (view == 0) & (live | is_mask)
            drift = ((pooled - before) / self.spread).square().mean(1)
            return {
                "cross-entropy": cross_entropy(live_logits(head, view), target),
                "mask": cross_entropy(head[:, NOT_MASK_LOGIT], target, is_for_mask_head.float()),
                "anchor": (drift * drift.new_tensor(recipe.tuning.anchor)[view]).mean(),
            }
