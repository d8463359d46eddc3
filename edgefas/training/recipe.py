"""Defines and loads recipes: the YAML files that hold every setting of a training run."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import (
    Field,
    FilePath,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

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
    """The settings of CA-FAS, which trains a Gaussian for each class."""

    assignment: Assignment = "attack"
    """How attacks are grouped into Gaussians. See `edgefas.training.classes.Classes`."""
    weight: NonNegativeFloat = 0.1
    """The weight of the triplet loss, lambda in Eq. 4. Zero gives the paper's plain baseline."""
    margin: NonNegativeFloat = 0.25
    """The margin of the triplet loss in Eq. 2, in squared distance per feature."""
    refit: bool = False
    """Whether to store Gaussians fitted to the exported network, in place of the trained ones."""


class DisE(Schema):
    """The settings of DisE, which learns a variance so that poor pictures teach less."""

    enabled: bool = True
    """Whether the network predicts a variance. Otherwise the variance is always 1."""
    kl_weight: NonNegativeFloat = 0.02
    """The weight of the KL term, which pulls the variance towards its prior."""
    quality_prior: NonNegativeFloat = 0.0
    """The KL term pulls the variance to 1 plus this times the share of detail that augmentation
    destroyed. At 0 it is left to the cross-entropy to find poor pictures, as in the paper."""


class Augment(Schema):
    """Which augmentations are applied to the training examples."""

    camera: bool = True
    """Whether to vary the exposure, colour, tilt, framing and face size."""
    low_quality: bool = True
    """Whether to add defocus, motion blur, noise and JPEG compression."""
    synthetic: tuple[Share, Share] = (0.0, 0.0)
    """The share of attacks that is made from live pictures, for view 0 and for view 1."""
    no_edge: Share = 0.1
    """The share of synthetic attacks that fill the picture, so that no edge gives them away."""
    variety: bool = False
    """Whether to add strong tilts, squeezing, infrared, and the effects of `variety.py`."""
    hands: Share = 0.0
    """The share of the first stage's pictures that get a painted hand. The second needs none."""
    no_face: Share = 0.0
    """The share of view 0's attacks that show background, so that a false face is never live."""


class Targets(Schema):
    """The error rates that the thresholds are set for, on the validation split."""

    apcer: tuple[Share, Share] = (0.02, 0.02)
    """The share of attacks that may pass (attack presentation classification error rate, APCER).

    The first value is for a face alone, and the second for a face with its surroundings. With
    two stages, each may pass this share.
    """
    reject_rate: Share = 0.03
    """The share of live faces that may be called unfamiliar, or be vetoed by their face view.

    With two stages, unfamiliar faces are not rejected, but passed on to the second.
    """
    mask_rate: Share = 0.005
    """The share of live faces that the second stage may take for masks."""
    surroundings: Annotated[float, Field(ge=1)] = 1
    """The surroundings that a face needs, in face sizes. With less, the face is judged alone."""
    distance_margin: Annotated[float, Field(ge=1)] = 1
    """Multiplies the distance past which the last stage calls a face unfamiliar."""
    min_lead: Share | None = 0.2
    """By how much the share of live faces let in must exceed the share of attacks let in.

    A model below it is useless, and is not written. A model that guesses has a lead near 0.
    """


class Distillation(Schema):
    """How the first stage learns from a larger network, its teacher."""

    checkpoint: Path | None = None
    """The teacher's checkpoint. By default the teacher is the second stage."""
    start: Share = 0.0
    """The share of the steps that run without the teacher, which is slower than its student."""
    share: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of each batch that the teacher is asked about."""
    weight: NonNegativeFloat = 1.0
    """The weight of the loss on the teacher's probabilities."""
    features: NonNegativeFloat = 2.0
    """The weight of the loss on the teacher's features, which say more than a probability does."""


class Tuning(Schema):
    """How a transformer is fine-tuned without losing what its pretraining taught it."""

    blocks: NonNegativeInt = 4
    """How many of its last blocks are trained. With 0 only its heads are: see `frozen.py`."""
    anchor: tuple[NonNegativeFloat, NonNegativeFloat] = (0.5, 2.0)
    """For each view, the weight of keeping its features near the pretrained network's."""
    features: PositiveInt = 256
    """How many principal components of the class token and the mean patch token are kept."""


class SecondStage(Schema):
    """The settings in which the second stage differs from the first. It shares the others."""

    backbone: str = "vit_small_patch14_reg4_dinov2.lvd142m"
    """The timm name of a plain vision transformer."""
    size: PositiveInt = 126
    """The side of its views, in pixels."""
    tuning: Tuning = Tuning()
    """How it is fine-tuned."""
    length: PositiveFloat = 0.4
    """Its steps or epochs, as a share of the first stage's."""
    batch: PositiveInt = 32
    """The number of examples in each of its steps."""
    learning_rate: PositiveFloat = 0.002
    """The learning rate of its heads."""
    backbone_share: PositiveFloat = 0.05
    """The share of that rate at which its blocks learn."""


class Recipe(Schema):
    """Every setting of a training run.

    Attributes:
        name: The bundle's name.
        backbone: The timm name of the network.
        pretrained: Whether training starts from the backbone's pretrained weights.
        views: How each face is cut out of its frame.
        ca_fas: The settings of the Gaussians.
        dise: The settings of the learnt variance.
        augment: The augmentations.
        label_smoothing: How far the cross-entropy's targets move from 0 and 1 towards 0.5.
        teacher: The settings of distillation, or None for no teacher.
        schedule: The optimiser, and the length of the run.
        precision: How the bundle stores its weights.
        gates: The quality gates that the bundle stores.
        targets: The error rates that its thresholds are set for.
    """

    name: str = "custom"
    backbone: str = "resnet18.a1_in1k"
    pretrained: bool = True
    last_width: Annotated[int, Field(ge=8, le=512)] = 512
    """The channels in the last stage of a ResNet-18 or -34, which holds most of its weights."""
    frozen: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share of the backbone's layers, from its input on, that is not trained."""
    tuning: Tuning | None = None
    """Set it to fine-tune a transformer, with a head for each view and a third one for masks."""
    views: Views = Views()
    ca_fas: CaFas = CaFas()
    dise: DisE = DisE()
    augment: Augment = Augment()
    label_smoothing: Share = 0.0
    teacher: Distillation | None = None
    schedule: Schedule
    precision: Literal["int8", "fp32"] = "int8"
    fit_samples: PositiveInt = 12_000
    """How many training examples the exported network's Gaussians are fitted or scaled on."""
    gates: Gates = Gates()
    targets: Targets = Targets()
    card: FilePath | None = None
    """A Markdown file that opens the model card: the data, its terms, what the model is for."""
    second: SecondStage | None = None
    """The second stage, which is asked about the faces that this one does not find clear."""

    @property
    def is_frozen(self) -> bool:
        """Whether the network is a transformer of which only the heads are trained."""
        return self.tuning is not None and self.tuning.blocks == 0

    def of_second_stage(self) -> "Recipe | None":
        """Return the second stage's own recipe, or None if there is no second stage."""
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
            fit_samples=math.ceil(self.fit_samples / 2),  # It is slow and has fewer features.
            **{key: getattr(self, key) for key in _SHARED_BY_STAGES},
        )


def built_in_recipes() -> list[str]:
    """Return the names of the recipes that come with edgefas."""
    return sorted(path.stem for path in _BUILT_IN.glob("*.yaml"))


def load_recipe(name: str, changes: Sequence[str] = (), title: str | None = None) -> Recipe:
    """Read a recipe, apply changes to it and validate it.

    Args:
        name: The name of a built-in recipe, or the path of a YAML file.
        changes: Settings to replace, each written like `schedule.steps=100`.
        title: The model's name, unless a change or the user's own file gives one. A copy of a
            built-in recipe does not count, so that only the shipped model is called "starter".

    Returns:
        The recipe.

    Raises:
        InputError: There is no such recipe, or a key or a value is wrong.
    """
    path = _BUILT_IN / f"{name}.yaml" if name in built_in_recipes() else Path(name)
    if not path.exists():
        raise InputError(f"No recipe {name!r}. Give a file, or {', '.join(built_in_recipes())}.")
    try:
        settings: Any = read_yaml(path)
        if title and settings.get("name") in (None, *built_in_recipes()):
            settings["name"] = title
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
