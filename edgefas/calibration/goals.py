"""Validates the goals that a calibration can be given."""

from typing import Annotated

from pydantic import Field, model_validator

from edgefas._helpers.schema import Schema

Rate = Annotated[float, Field(gt=0, lt=1)]
DEFAULT_REJECT_RATE = 0.05


class Goals(Schema):
    """The goals of one calibration, which are the options of `edgefas.calibrate`."""

    reject_rate: Rate | None = None
    """The share of live faces that may be called unfamiliar."""
    quantile: Rate | None = None
    """CA-FAS's p: the share of all faces, whatever they are, to call unfamiliar."""
    min_confidence: Annotated[float, Field(lt=0)] | None = None
    """A constant threshold on `face.confidence`."""
    apcer: Rate | None = None
    """The share of attacks that may pass (attack presentation classification error rate)."""
    adapt: bool = False
    """Whether the last stage's Gaussians move towards the site's faces."""
    add_attacks: tuple[str, ...] = ()
    """Labels in the data that get a Gaussian of their own."""
    confirm_live: bool = False
    """Whether footage is taken as live, and learnt, even where it scores as an attack."""

    @model_validator(mode="after")
    def _one_confidence_rule(self) -> "Goals":
        if sum(map(bool, (self.reject_rate, self.quantile, self.min_confidence))) > 1:
            raise ValueError("give one of reject_rate, quantile and min_confidence")
        if self.quantile and (self.apcer or self.adapt or self.add_attacks):
            raise ValueError("quantile is for unlabelled footage, and goes with no other goal")
        return self

    @property
    def sets_threshold(self) -> bool:
        """Whether an option says where a threshold must lie."""
        return any((self.reject_rate, self.quantile, self.min_confidence, self.apcer))

    @property
    def learns(self) -> bool:
        """Whether the stages learn the site. Each other option makes only its own change."""
        return self.adapt or not (self.sets_threshold or self.add_attacks)

    @property
    def uses_default_rate(self) -> bool:
        """Whether the confidence threshold must be set though no rule for it was given."""
        has_rule = self.reject_rate or self.quantile or self.min_confidence
        return not has_rule and (self.adapt or not (self.apcer or self.add_attacks))
