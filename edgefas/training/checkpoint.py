"""Saves and loads the state of a training run, as a safetensors file that needs no pickle."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from edgefas._helpers.files import atomic_write
from edgefas.errors import InputError


def checkpoint_of(output: Path, stage: int = 0) -> Path:
    """Return the path of a training run's checkpoint, which lies beside the run's output.

    Args:
        output: The bundle or locator that the run writes.
        stage: 0 for the first stage, 1 for the second.
    """
    return output.with_name(f"{output.name}{'.second' if stage else ''}.safetensors")


@dataclass(frozen=True)
class Checkpoint:
    """The state from which a training run resumes.

    Attributes:
        identity: The run's settings and data, as text. Only a run with the same identity may resume
            from this checkpoint.
        step: How many steps are done.
        model: The model's state dict.
        optimizer: The optimiser's state for each parameter, by the parameter's index.
    """

    identity: str
    step: int
    model: dict[str, torch.Tensor]
    optimizer: dict[int, dict[str, torch.Tensor]]

    def save(self, path: Path) -> None:
        """Write the checkpoint to `path` atomically."""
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
    def of_run(cls, path: Path, identity: str) -> "Checkpoint":
        """Read the checkpoint from which a run resumes.

        Args:
            path: The checkpoint's file.
            identity: The run's settings and data, as text.

        Returns:
            The saved state.

        Raises:
            InputError: The file is no checkpoint, or belongs to another run.
        """
        saved = cls.load(path)
        if saved.identity != identity:
            raise InputError(
                f"{path} belongs to a run with other data or settings. Choose another output, or "
                "delete that file to start again."
            )
        return saved

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        """Read the checkpoint at `path`.

        Raises:
            InputError: The file is missing, or edgefas did not write it.
        """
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
