"""A recipe: everything that decides a training run, in one validated YAML file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import Field, FilePath, NonNegativeFloat, PositiveInt, ValidationError

from edgefas.data.yaml_files import read_yaml
from edgefas.errors import InputError
from edgefas.policy import Gates
from edgefas.schema import Schema, explain
from edgefas.training.schedule import Schedule
from edgefas.views import Views

Share = Annotated[float, Field(ge=0, le=1)]
Assignment = Literal["attack", "binary", "domain", "one-class"]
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


class Augment(Schema):
    camera: bool = True
    """Exposure, colour, tilt, framing and an evened-out face size."""
    low_quality: bool = True
    """Defocus, motion blur, noise and JPEG."""
    synthetic: tuple[Share, Share] = (0.0, 0.0)
    """The share of attacks that is made from live pictures, for view 0 and for view 1."""
    no_face: Share = 0.0
    """The share of view 0's attacks that is background: a locator's slip must not read as live."""


class Targets(Schema):
    """What the thresholds are set for, on the validation split."""

    apcer: tuple[Share, Share] = (0.02, 0.02)
    """For the face alone, and with its surroundings."""
    reject_rate: Share = 0.03
    surroundings: Annotated[float, Field(ge=1)] = 1
    """In face sizes. With less in the picture, the bundle judges a face alone."""


class Teacher(Schema):
    checkpoint: Path
    weight: NonNegativeFloat = 1.0
    """Of learning its probabilities."""
    features: NonNegativeFloat = 2.0
    """Of learning its features, which carry more than a probability does."""


class Recipe(Schema):
    name: str = "custom"
    backbone: str = "resnet18.a1_in1k"
    pretrained: bool = True
    frozen: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share of the backbone's layers, from its input on, that is not trained."""
    views: Views = Views()
    ca_fas: CaFas = CaFas()
    dise: DisE = DisE()
    augment: Augment = Augment()
    label_smoothing: Share = 0.0
    teacher: Teacher | None = None
    schedule: Schedule
    precision: Literal["int8", "fp32"] = "int8"
    fit_samples: PositiveInt = 12_000
    """Training views that the exported network's Gaussians are fitted or scaled on."""
    gates: Gates = Gates()
    targets: Targets = Targets()
    card: FilePath | None = None
    """A Markdown file that opens the model card: the data, its terms, what the model is for."""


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
