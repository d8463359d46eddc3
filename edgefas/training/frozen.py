"""Fits the heads of a frozen transformer, which is all that one site's few people can teach.

Each example goes through the backbone once, and the heads are logistic regressions on the result.
"""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from edgefas._helpers.progress import track
from edgefas.errors import InputError
from edgefas.graphs.networks import CONTEXT_LOGIT, LOGIT, NOT_MASK_LOGIT
from edgefas.training.checkpoint import Checkpoint
from edgefas.training.loop import autocast, is_leader, pick_device
from edgefas.training.pixels import normalise
from edgefas.training.sampler import Sampler
from edgefas.training.schedule import Schedule
from edgefas.training.transformer import TransformerObjective

_NO_MASKS_LOGIT = 5.0
"""With no masks to learn from, the mask head gives every face this logit, and so stops none."""


def _regression(
    features: NDArray[np.float32], live: NDArray[np.bool_], weight_decay: float
) -> tuple[torch.Tensor, float]:
    """Return the weights and the bias of a live logit, for equally likely classes."""
    if live.all() or not live.any():
        raise InputError("Too few examples were drawn to fit on. Raise schedule.steps.")
    strength = max(weight_decay, 1e-6) * len(features)
    fitted = LogisticRegression(C=1 / strength, class_weight="balanced", max_iter=1000)
    fitted.fit(features, live)
    return torch.from_numpy(fitted.coef_[0]), float(fitted.intercept_[0])


@torch.no_grad()
def _fit_heads(model: TransformerObjective, sampler: Sampler, schedule: Schedule) -> None:
    device, network, parts = pick_device(), model.network, []
    batches = sampler.batches(schedule.steps * schedule.batch, schedule.batch, schedule.seed)
    model.to(device)
    for batch in track(batches, "Training", schedule.steps):
        with autocast(device):
            image = normalise(torch.from_numpy(batch.pixels).to(device))
            pooled = network.pooled(network.frozen_tokens(image))
        parts.append((pooled.float().cpu().numpy(), batch.view, batch.live, batch.is_mask))
    model.cpu()
    outputs, view, live, is_mask = map(np.concatenate, zip(*parts, strict=True))
    model.set_embedding(torch.from_numpy(outputs))
    features = network.embedding(torch.from_numpy(outputs)).numpy()

    rows_of_head = {LOGIT: view == 0}
    if model.recipe.views.count > 1:
        rows_of_head[CONTEXT_LOGIT] = view == 1
    if is_mask[view == 0].any():
        rows_of_head[NOT_MASK_LOGIT] = (view == 0) & (live | is_mask)
    network.head.bias[NOT_MASK_LOGIT] = _NO_MASKS_LOGIT
    for column, rows in rows_of_head.items():
        weights, bias = _regression(features[rows], live[rows], schedule.weight_decay)
        network.head.weight[column], network.head.bias[column] = weights, bias


def fit_frozen(
    model: TransformerObjective,
    sampler: Sampler,
    schedule: Schedule,
    checkpoint: Path,
    identity: str,
) -> None:
    """Fit the embedding and the heads, or load them if the checkpoint exists.

    Args:
        model: A transformer with no tuned blocks. It ends on the CPU, in evaluation mode.
        sampler: The source of the examples.
        schedule: `steps` batches of `batch` examples are drawn from `seed`, and `weight_decay` is
            the regressions' L2 penalty. Its other settings are not used.
        checkpoint: The file that the result is saved to.
        identity: The run's settings and data, as text. It must match the checkpoint's.

    Raises:
        InputError: The checkpoint belongs to another run, or the examples lack a class.
    """
    model.eval()
    if checkpoint.exists():
        model.load_state_dict(Checkpoint.of_run(checkpoint, identity).model)
        return
    _fit_heads(model, sampler, schedule)
    if is_leader():
        Checkpoint(identity, schedule.steps, model.state_dict(), {}).save(checkpoint)
