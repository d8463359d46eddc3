"""How long and how fast a network is trained."""

import math
from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from edgefas._helpers.schema import Schema


class Schedule(Schema):
    steps: NonNegativeInt = 0
    epochs: NonNegativeFloat = 0
    """Counts only where `steps` is not given."""
    batch: PositiveInt = 64
    """Samples a step, over all processes."""
    optimizer: Literal["sgd", "adamw", "muon"] = "sgd"
    learning_rate: PositiveFloat = 0.01
    backbone_share: PositiveFloat = 1
    """The share of that rate at which the backbone learns."""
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
        """With its epochs turned into steps."""
        return self.model_copy(
            update={"steps": self.steps or math.ceil(self.epochs * count / self.batch)}
        )

    def rate_at(self, step: int) -> float:
        """A linear warm-up, then a cosine decay to zero."""
        if step < self.warmup_steps:
            return self.learning_rate * (step + 1) / self.warmup_steps
        done = (step - self.warmup_steps) / (self.steps - self.warmup_steps)
        return self.learning_rate * (1 + math.cos(math.pi * done)) / 2
