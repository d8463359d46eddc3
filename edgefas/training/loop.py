"""Runs the training loop, in one process or under torchrun.

A run is seeded and resumable, and uses mixed precision where the hardware has it.
"""

import logging
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, Dataset

from edgefas._helpers.progress import track
from edgefas.errors import Error, InputError
from edgefas.training.checkpoint import Checkpoint
from edgefas.training.muon import Muon
from edgefas.training.schedule import Schedule

log = logging.getLogger(__name__)
CHECKPOINT_SECONDS = 60
Draw = Callable[[np.random.Generator], tuple[Any, ...]]
"""A function that makes one training example from a random generator."""


def is_leader() -> bool:
    """Tell whether this is the first process, which is the only one that writes files."""
    return os.environ.get("RANK", "0") == "0"


def pick_device() -> torch.device:
    """Return this process's GPU, or the CPU if there is no GPU."""
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
    return torch.device("cpu")


class _SeededSamples(Dataset[tuple[Any, ...]]):
    """Makes sample i from the seed and i alone, so resuming and sharding change nothing."""

    def __init__(self, draw: Draw, seed: int) -> None:
        self._draw, self._seed = draw, seed

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return self._draw(np.random.default_rng([self._seed, index]))


@contextmanager
def process_group() -> Iterator[None]:
    """Join the other processes that torchrun started, if it did."""
    if "RANK" not in os.environ:
        yield
        return
    # The timeout is long, since the others wait while the first exports and measures a model.
    backend = "nccl" if torch.cuda.is_available() else "gloo"
    distributed.init_process_group(backend, timeout=timedelta(hours=6))
    try:
        yield
    finally:
        distributed.destroy_process_group()


def _optimizer(model: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    alike = defaultdict(list)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            decay = schedule.weight_decay if parameter.ndim > 1 else 0.0
            alike[decay, schedule.backbone_share if "backbone." in name else 1].append(parameter)
    groups: list[dict[str, Any]] = [
        {"params": parameters, "weight_decay": decay, "share": share}
        for (decay, share), parameters in alike.items()
    ]
    if schedule.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=schedule.momentum)
    kind = Muon if schedule.optimizer == "muon" else torch.optim.AdamW
    return kind(groups, betas=(schedule.momentum, 0.99), fused=True)


def _resume(path: Path, identity: str, model: nn.Module, optimizer: torch.optim.Optimizer) -> int:
    """Load the checkpoint at `path` if there is one, and return how many steps are done."""
    if not path.exists():
        return 0
    saved = Checkpoint.of_run(path, identity)
    model.load_state_dict(saved.model)
    optimizer.load_state_dict(optimizer.state_dict() | {"state": saved.optimizer})
    log.info("Resuming from step %d", saved.step)
    return saved.step


def _require_same_step(step: int, device: torch.device, checkpoint: Path) -> None:
    """Refuse to train if the processes would resume from different steps.

    Only the first process writes the checkpoint, and the machines need not share a disk.
    """
    extremes = torch.tensor([step, -step], device=device)
    distributed.all_reduce(extremes, distributed.ReduceOp.MAX)
    if extremes.sum():
        raise InputError(f"Copy {checkpoint} from the first machine to the others, to resume.")


def autocast(device: torch.device) -> torch.autocast:
    """Return a context that computes in bfloat16 if `device` has it, and otherwise in FP32.

    bfloat16 needs no loss scaling, but it is slow on hardware that must emulate it.
    """
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        # Older releases of torch have no public way to ask, so they train in FP32 on a CPU.
        can_ask = hasattr(torch.cpu, "get_capabilities")
        native = can_ask and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def fit(
    model: nn.Module,
    draw: Draw,
    schedule: Schedule,
    checkpoint: Path,
    identity: str,
    on_step: Callable[[float], None] | None = None,
) -> None:
    """Train a model, or resume its training. The model ends on the CPU, in evaluation mode.

    Args:
        model: Takes the fields of a batch and returns its losses by name. Their sum is minimised.
        draw: Makes one example.
        schedule: The optimiser's settings. Its length must be given in steps.
        checkpoint: The file that the state is saved to about once a minute, and resumed from.
        identity: The run's settings and data, as text. It must match the checkpoint's.
        on_step: Is called before each step with the share of the steps that is done.

    Raises:
        InputError: The checkpoint belongs to another run or differs between machines, or the batch
            cannot be divided among the processes.
        Error: Training diverged.
    """
    device = pick_device()
    on_gpu = device.type == "cuda"
    if on_gpu:
        torch.cuda.set_device(device)
    cv2.setNumThreads(1)  # OpenCV's threads would compete with torch's for the cores.
    model.to(device).train()
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = _optimizer(model, schedule)
    first = _resume(checkpoint, identity, model, optimizer)

    rank, world = 0, 1
    if distributed.is_initialized():
        rank, world = distributed.get_rank(), distributed.get_world_size()
        _require_same_step(first, device, checkpoint)
    if schedule.batch % world:
        raise InputError(f"Set a batch that {world} processes can share, not {schedule.batch}.")
    run = nn.parallel.DistributedDataParallel(model) if world > 1 else model
    batches = DataLoader(
        _SeededSamples(draw, schedule.seed),
        batch_size=schedule.batch // world,
        sampler=range(first * schedule.batch + rank, schedule.steps * schedule.batch, world),
        # On a CPU the network needs every core, so there are no loader processes.
        num_workers=min(16, (os.cpu_count() or 1) // torch.cuda.device_count()) if on_gpu else 0,
        pin_memory=on_gpu,
    )
    saved_at, history = time.monotonic(), []
    for step, batch in enumerate(track(batches, "Training") if rank == 0 else batches, first):
        torch.manual_seed(schedule.seed * 1_000_003 + step)
        for group in optimizer.param_groups:
            group["lr"] = schedule.rate_at(step) * group["share"]
        if on_step:
            on_step(step / schedule.steps)
        with autocast(device):
            losses = run(*(part.to(device, non_blocking=True) for part in batch))
        optimizer.zero_grad()
        parts = torch.stack(list(losses.values()))
        parts.sum().backward()
        if not nn.utils.clip_grad_norm_(model.parameters(), 5.0).isfinite():
            raise Error(f"Training diverged at step {step}. Lower the learning rate.")
        optimizer.step()
        history.append(parts.detach())
        if step + 1 == schedule.steps or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            if rank == 0:
                state = optimizer.state_dict()["state"]
                Checkpoint(identity, step + 1, model.state_dict(), state).save(checkpoint)
                means = zip(losses, torch.stack(history).mean(0).tolist(), strict=True)
                summary = ", ".join(f"{name} {mean:.3f}" for name, mean in means)
                log.info("Step %d of %d: %s", step + 1, schedule.steps, summary)
            saved_at, history = time.monotonic(), []
    model.cpu().eval()
