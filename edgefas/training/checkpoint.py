"""Training state in a safetensors file: no pickle, written atomically."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from edgefas._helpers.files import atomic_write
from edgefas.errors import InputError


def checkpoint_of(output: Path, stage: int = 0) -> Path:
    """Where the run that makes `output` keeps the state of its first or its second stage."""
    return output.with_name(f"{output.name}{'.second' if stage else ''}.safetensors")


@dataclass(frozen=True)
class Checkpoint:
    identity: str
    """What the run was started with. Only a run with the same identity may resume it."""
    step: int
    model: dict[str, torch.Tensor]
    optimizer: dict[int, dict[str, torch.Tensor]]

    def save(self, path: Path) -> None:
        tensors = {f"model/{name}": value for name, value in self.model.items()}
        for index, state in self.optimizer.items():
            tensors |= {f"{index}/{name}": value for name, value in state.items()}
        data = safetensors.torch.save(
            {name: value.detach().cpu().contiguous() for name, value in tensors.items()},
            {"identity": self.identity, "step": str(self.step)},
        )
        with atomic_write(path) as file:
            file.write(data)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        groups: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
        try:
            with safetensors.safe_open(path, "pt") as file:
                header = file.metadata() or {}
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    group, name = key.split("/", 1)
                    groups[group][name] = file.get_tensor(key)
            model = groups.pop("model")
            optimizer = {int(index): state for index, state in groups.items()}
            return cls(header["identity"], int(header["step"]), model, optimizer)
        except (OSError, KeyError, ValueError, safetensors.SafetensorError) as error:
            raise InputError(
                f"{path} is not a checkpoint written by edgefas ({error}). Check the path, or "
                "delete the file to train from the start."
            ) from error
