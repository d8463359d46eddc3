"""Tells which bundle derives from which, so that writing one never loses what another learnt."""

from pathlib import Path

from edgefas.bundle import STARTER, Bundle, check_destination
from edgefas.errors import InputError, ModelError
from edgefas.graphs.golden_inputs import golden_error

ADDED = "Added a Gaussian for {}."
_CALIBRATION_MARK = "\nCalibrated on "
_MAX_HISTORY = 100_000
"""The history's limit in characters. A bundle's description must stay far below 1 MB."""
_MAX_GOLDEN_ERROR = 0.5
"""Quantising a network again moves its golden outputs by less, and training a new one by more."""


def with_account(bundle: Bundle, faces: int, notes: list[str]) -> Bundle:
    """Add an entry for a calibration to the history in a bundle's `thresholds_note`.

    A history that has grown too long loses its later half, but still names every added attack.

    Args:
        bundle: The calibrated bundle.
        faces: How many faces it was fitted on.
        notes: Sentences on what was changed.
    """
    history = bundle.description.thresholds_note
    if len(history) > _MAX_HISTORY:
        trained, *entries = history.split(_CALIBRATION_MARK)
        added = (ADDED.format(name) for name in added_attacks(bundle))
        history = " ".join(
            [_CALIBRATION_MARK.join([trained, *entries[: len(entries) // 2]]), *added]
        )
    return bundle.changed(
        thresholds_note=" ".join([f"{history}{_CALIBRATION_MARK}{faces:,} faces.", *notes])
    )


def added_attacks(bundle: Bundle) -> list[str]:
    """Return the kinds of attack that calibrations have added to a bundle."""
    described = bundle.description
    names = dict.fromkeys(gaussian.name for gaussian in described.gaussians)
    return [name for name in names if ADDED.format(name) in described.thresholds_note]


def is_same_model(one: Bundle, other: Bundle) -> bool:
    """Tell whether two bundles come from one training run, however calibrated or exported."""
    return len(one.stages) == len(other.stages) and all(
        a.card == b.card
        and a.golden_outputs.shape == b.golden_outputs.shape
        and golden_error(a.golden_outputs, b.golden_outputs) < _MAX_GOLDEN_ERROR
        for a, b in zip(one.stages, other.stages, strict=True)
    )


def descends_from(bundle: Bundle, ancestor: Bundle) -> bool:
    """Tell whether `bundle` is the same model as `ancestor`, with all of its calibrations."""
    ours, theirs = bundle.description, ancestor.description
    return (
        is_same_model(bundle, ancestor)
        and ours.thresholds_note.startswith(theirs.thresholds_note)
        and set(ours.gaussians) >= set(theirs.gaussians)
    )


def _existing_bundle(output: Path, remedy: str) -> Bundle | None:
    """Load the bundle at `output`. An unreadable file is refused, as it may be an only copy."""
    try:
        return Bundle.load(output) if output.exists() else None
    except ModelError as error:
        raise InputError(f"{error} It was not replaced. {remedy}") from error


def _would_be_lost(output: Path, replaced: Bundle, model: Bundle, remedy: str) -> InputError:
    if not is_same_model(replaced, model):
        return InputError(f"{output} holds another model, which would be lost. {remedy}")
    lost = [g.name for g in replaced.description.gaussians if g not in model.description.gaussians]
    learnt = f" and knows {', '.join(dict.fromkeys(lost))}" if lost else ""
    return InputError(f"{output} is calibrated{learnt}. That would be lost. {remedy}")


def starting_point(output: Path, path: Path | None, model: Bundle, overwrite: bool) -> Bundle:
    """Choose the bundle that a calibration builds on.

    Args:
        output: Where the result goes.
        path: The model that the user named, if any.
        model: That model, or else the starter.
        overwrite: The user wants to start from `model`, whatever `output` holds.

    Returns:
        The bundle at `output`, unless the user named a model that has all that it has.

    Raises:
        InputError: `output` is the model's own file, is no bundle, or holds what would be lost.
    """
    check_destination(output, path or STARTER)
    remedy = "Choose another output, or give --overwrite."
    replaced = None if overwrite else _existing_bundle(output, remedy)
    if replaced is None or (path and descends_from(model, replaced)):
        return model
    if path is None or descends_from(replaced, model):
        return replaced
    raise _would_be_lost(output, replaced, model, f"Leave out --model to build on it. Or: {remedy}")


def check_export_destination(output: Path, path: Path, model: Bundle) -> None:
    """Let an export replace only a bundle that the exported model descends from.

    Args:
        output: Where the result goes.
        path: The file that the model was read from.
        model: The model that is exported.

    Raises:
        InputError: `output` is `path`, is no bundle, or holds what would be lost.
    """
    check_destination(output, path)
    remedy = "Choose another output, or delete it first."
    replaced = _existing_bundle(output, remedy)
    if replaced and not descends_from(model, replaced):
        raise _would_be_lost(output, replaced, model, remedy)


def check_training_destination(output: Path, is_resuming: bool) -> None:
    """Let a training run replace only the bundle that the same run wrote.

    Args:
        output: Where the result goes.
        is_resuming: Whether the run's checkpoint lies beside it.

    Raises:
        InputError: `output` is no bundle, or holds what would be lost.
    """
    check_destination(output)
    remedy = "Choose another output, or delete it first."
    replaced = _existing_bundle(output, remedy)
    if replaced and not is_resuming:
        raise InputError(f"{output} holds another model, which would be lost. {remedy}")
    if replaced and _CALIBRATION_MARK in replaced.description.thresholds_note:
        raise InputError(f"{output} is calibrated. That would be lost. {remedy}")
