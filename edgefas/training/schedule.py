"""Defines how long a network is trained, and with which optimiser and learning rate."""

import math
from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from edgefas._helpers.schema import Schema


class Schedule(Schema):
    """The length of a training run and the settings of its optimiser.

    Attributes:
        steps: The number of batches to train on.
        epochs: The number of passes over the data. It is used only if `steps` is 0.
        batch: The number of examples in a step, over all processes.
        optimizer: Which optimiser is used.
        learning_rate: The rate at the end of the warm-up.
        backbone_share: The share of that rate at which the backbone learns.
        momentum: SGD's momentum, or AdamW's first beta.
        weight_decay: The decay of weight matrices and filters. Biases and norms have none.
        warmup_steps: The number of steps over which the rate rises.
        seed: The seed of the initial weights and of every example.
    """

    steps: NonNegativeInt = 0
    epochs: NonNegativeFloat = 0
    batch: PositiveInt = 64
    optimizer: Literal["sgd", "adamw", "muon"] = "sgd"
    learning_rate: PositiveFloat = 0.01
    backbone_share: PositiveFloat = 1
    momentum: NonNegativeFloat = 0.9
    weight_decay: NonNegativeFloat = 5e-4
    warmup_steps: NonNegativeInt = 0
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _has_length(self) -> "Schedule":
        if not (self.steps or self.epochs):
            raise ValueError("give steps or epochs")
        return self

    def for_samples(self, count: int) -> "Schedule":
        """Return the schedule with its epochs turned into steps, for `count` training samples."""
        return self.model_copy(
            update={"steps": self.steps or math.ceil(self.epochs * count / self.batch)}
        )

    def rate_at(self, step: int) -> float:
        """Return the learning rate at `step`: a linear warm-up, then a cosine decay to zero."""
        if step < self.warmup_steps:
            return self.learning_rate * (step + 1) / self.warmup_steps
        done = (step - self.warmup_steps) / (self.steps - self.warmup_steps)
        return self.learning_rate * (1 + math.cos(math.pi * done)) / 2
