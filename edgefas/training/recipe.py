"""A recipe: everything that decides a training run, in one validated YAML file."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import Field, FilePath, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError

from edgefas._helpers.schema import Schema, explain
from edgefas._helpers.yaml_files import read_yaml
from edgefas.errors import InputError
from edgefas.pipeline.policy import Gates
from edgefas.pipeline.views import Views
from edgefas.training.schedule import Schedule

Share = Annotated[float, Field(ge=0, le=1)]
Assignment = Literal["attack", "binary", "domain", "one-class"]
_SHARED_BY_STAGES = (
    *("name", "pretrained", "label_smoothing"),
    *("precision", "gates", "targets"),
)
_BUILT_IN = Path(__file__).with_name("recipes")


class CaFas(Schema):
    assignment: Assignment = "attack"
    weight: NonNegativeFloat = 0.1
    """Lambda of Eq. 4. Zero gives the paper's plain baseline."""
    margin: NonNegativeFloat = 0.25
    """Of Eq. 2, in squared distance per feature."""
    refit: bool = False
    """Ship Gaussians fitted to the exported network's features, not the trained ones."""


class DisE(Schema):
    enabled: bool = True
    kl_weight: NonNegativeFloat = 0.02
    quality_prior: NonNegativeFloat = 0.0
    """The KL term pulls the variance to 1 plus this times the share of detail that augmentation
    destroyed. At 0 it is left to the cross-entropy to find poor pictures, as in the paper."""


class Augment(Schema):
    camera: bool = True
    """Exposure, colour, tilt, framing and an evened-out face size."""
    low_quality: bool = True
    """Defocus, motion blur, noise and JPEG."""
    synthetic: tuple[Share, Share] = (0.0, 0.0)
    """The share of attacks that is made from live pictures, for view 0 and for view 1."""
    no_edge: Share = 0.1
    """The share of those that fills the picture, so that content alone cannot give them away."""
    variety: bool = False
    """Strong tilts, squeezing, infrared, stripes, door frames, side light and medical masks."""
    hands: Share = 0.0
    """The share of pictures with a painted hand, for the first stage. The second knows hands."""
    no_face: Share = 0.0
    """The share of view 0's attacks that is background: a locator's slip must not read as live."""


class Targets(Schema):
    """What the thresholds are set for, on the validation split."""

    apcer: tuple[Share, Share] = (0.02, 0.02)
    """For the face alone, and with its surroundings."""
    reject_rate: Share = 0.03
    """Of live faces that are unfamiliar, or whose face view vetoes them. With two stages these
    are not rejected, but passed on to the second."""
    mask_rate: Share = 0.005
    """Of live faces that the second stage may take for masks."""
    surroundings: Annotated[float, Field(ge=1)] = 1
    """In face sizes. With less in the picture, the bundle judges a face alone."""


class Distillation(Schema):
    checkpoint: Path | None = None
    """By default the teacher is the second stage."""
    start: Share = 0.0
    """The share of the steps that pass before it is asked, since it is slower than its student."""
    weight: NonNegativeFloat = 1.0
    """Of learning its probabilities."""
    features: NonNegativeFloat = 2.0
    """Of learning its features, which carry more than a probability does."""


class Tuning(Schema):
    """Gentle tuning of a transformer, which keeps what its pretraining taught it."""

    blocks: PositiveInt = 4
    """How many of its last blocks are trained."""
    anchor: tuple[NonNegativeFloat, NonNegativeFloat] = (0.5, 2.0)
    """For each view, the weight of keeping its features near the pretrained network's."""
    features: PositiveInt = 256
    """The principal components of the class token and the mean patch token that are kept."""


class SecondStage(Schema):
    """Where the second stage differs from the first. It shares the rest of the recipe."""

    backbone: str = "vit_small_patch14_reg4_dinov2.lvd142m"
    size: PositiveInt = 126
    """The side of its views."""
    tuning: Tuning = Tuning()
    length: PositiveFloat = 0.4
    """Its steps or epochs, as a share of the first stage's."""
    batch: PositiveInt = 32
    learning_rate: PositiveFloat = 0.002
    """Of its heads."""
    backbone_share: PositiveFloat = 0.05
    """The share of that rate at which its blocks learn."""


class Recipe(Schema):
    name: str = "custom"
    backbone: str = "resnet18.a1_in1k"
    pretrained: bool = True
    frozen: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share of the backbone's layers, from its input on, that is not trained."""
    tuning: Tuning | None = None
    """With it, each view has a head of its own, and masks have a third."""
    views: Views = Views()
    ca_fas: CaFas = CaFas()
    dise: DisE = DisE()
    augment: Augment = Augment()
    label_smoothing: Share = 0.0
    teacher: Distillation | None = None
    schedule: Schedule
    precision: Literal["int8", "fp32"] = "int8"
    fit_samples: PositiveInt = 12_000
    """Training views that the exported network's Gaussians are fitted or scaled on."""
    gates: Gates = Gates()
    targets: Targets = Targets()
    card: FilePath | None = None
    """A Markdown file that opens the model card: the data, its terms, what the model is for."""
    second: SecondStage | None = None
    """The second stage, which is asked about the faces that this one does not find clear."""

    def of_second_stage(self) -> "Recipe | None":
        """The second stage's own recipe, if there is one."""
        if self.second is None:
            return None
        schedule = self.schedule.model_dump() | {
            "steps": math.ceil(self.second.length * self.schedule.steps),
            "epochs": self.second.length * self.schedule.epochs,
            **self.second.model_dump(include={"batch", "learning_rate", "backbone_share"}),
        }
        return Recipe(
            backbone=self.second.backbone,
            tuning=self.second.tuning,
            views=Views.model_validate(self.views.model_dump() | {"size": self.second.size}),
            ca_fas=CaFas(assignment=self.ca_fas.assignment, weight=0),
            dise=DisE(enabled=False),
            augment=self.augment.model_copy(update={"hands": 0.0}),
            schedule=Schedule.model_validate(schedule),
            fit_samples=math.ceil(self.fit_samples / 2),  # it has fewer features, and is slow
            **{key: getattr(self, key) for key in _SHARED_BY_STAGES},
        )


def built_in_recipes() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.yaml"))


def load_recipe(name: str, changes: Sequence[str] = ()) -> Recipe:
    """A built-in recipe or a file, with changes such as `schedule.steps=100`."""
    path = _BUILT_IN / f"{name}.yaml" if name in built_in_recipes() else Path(name)
    if not path.exists():
        raise InputError(f"No recipe {name!r}. Give a file, or {', '.join(built_in_recipes())}.")
    try:
        settings: Any = read_yaml(path)
        for change in changes:
            key, equals, value = change.partition("=")
            if not equals:
                raise InputError(f"Write a change as key=value, not {change!r}.")
            *parents, leaf = key.strip().split(".")
            section = settings
            for parent in parents:
                section = section.setdefault(parent, {})
            section[leaf] = yaml.safe_load(value)
        return Recipe.model_validate(settings)
    except ValidationError as error:
        raise InputError(f"Recipe {name}: {explain(error)}") from error
    except (yaml.YAMLError, AttributeError, TypeError) as error:
        raise InputError(f"A change must be YAML, to a key within its section: {error}") from error
