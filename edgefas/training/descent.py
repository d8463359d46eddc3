"""Describes what a model descends from: pretrained weights, a teacher and a locator."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

import timm

from edgefas._helpers.files import StrPath
from edgefas.errors import InputError
from edgefas.pipeline.locator import BUILT_IN, YUNET_SHA256
from edgefas.training.checkpoint import Checkpoint
from edgefas.training.recipe import Recipe

_MAX_TEACHERS = 8
"""Files can be replaced, so a chain of teachers may lead in a circle."""
_NOTES_BY_TAG = {
    "lvd142m": "Pretrained on Meta's unpublished LVD-142M, which draws on the web and on ImageNet.",
    "in1k": "Pretrained on ImageNet, whose terms allow only non-commercial research and education.",
}
_NOTES_BY_TAG |= dict.fromkeys(("in12k", "in21k", "in22k"), _NOTES_BY_TAG["in1k"])


def recipe_of(checkpoint: Checkpoint, path: Path) -> Recipe:
    """Read the settings that a checkpoint was trained with.

    Args:
        checkpoint: The saved state.
        path: Its file, for the error's message.

    Returns:
        The recipe. Settings that act only after training have their default values.

    Raises:
        InputError: `edgefas train` did not write the checkpoint.
    """
    try:
        return Recipe.model_validate(json.loads(checkpoint.identity)["recipe"])
    except (ValueError, KeyError) as error:
        raise InputError(f"{path} is not a checkpoint of `edgefas train`.") from error


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _weights(recipe: Recipe) -> str:
    if not recipe.pretrained:
        return f"`{recipe.backbone}`, from random weights."
    known = timm.get_pretrained_cfg(recipe.backbone)
    tag, licence = (known.tag, known.license) if known else (None, None)
    name = recipe.backbone if "." in recipe.backbone or not tag else f"{recipe.backbone}.{tag}"
    notes = dict.fromkeys(note for part, note in _NOTES_BY_TAG.items() if part in (tag or ""))
    return " ".join([f"timm's `{name}`. Licence, as timm states it: {licence or 'none'}.", *notes])


def _teachers(recipe: Recipe) -> Iterator[str]:
    """Describe a recipe's teacher, that one's own teacher, and so on."""
    if not recipe.teacher or not (recipe.teacher.checkpoint or recipe.second):
        yield "None."
    elif not recipe.teacher.checkpoint:
        yield "The second stage."
    for depth in range(_MAX_TEACHERS):
        if not (recipe.teacher and (path := recipe.teacher.checkpoint)):
            if depth and recipe.teacher:
                yield "It may have been taught by its own second stage."
            return
        start = f"{'It was taught by ' if depth else ''}`{path.name}`"
        try:
            recipe = recipe_of(Checkpoint.load(path), path)
        except InputError:
            yield f"{start}, which could not be read."
            return
        yield (
            f"{start} (SHA-256 {_digest(path)}), whose data is not listed here. Its backbone is "
            f"{_weights(recipe)}"
        )


def _locator(locator: StrPath | None) -> str:
    path = BUILT_IN if locator is None else Path(locator)
    digest = YUNET_SHA256 if locator == "yunet" else _digest(path)
    if digest == YUNET_SHA256:
        return "YuNet 2023mar, from OpenCV's model zoo. Licence: MIT. Trained on WIDER FACE."
    if BUILT_IN.exists() and digest == _digest(BUILT_IN):
        return "The built-in one, which is for evaluation and research only."
    return f"`{path.name}` (SHA-256 {digest}). Its terms are not known to edgefas."


def describe_descent(recipe: Recipe, locator: StrPath | None) -> list[str]:
    """List the other models that have a part in a trained one.

    Args:
        recipe: The run's settings.
        locator: The locator that found the faces: "yunet", a file, or None for the built-in one.

    Returns:
        A line of Markdown for each stage's backbone, for the teacher and for the locator.
    """
    second = recipe.of_second_stage()
    return [
        f"Backbone: {_weights(recipe)}",
        *([f"Second stage: {_weights(second)}"] if second else []),
        f"Teacher: {' '.join(_teachers(recipe))}",
        f"Locator: {_locator(locator)}",
    ]
