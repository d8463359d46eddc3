"""Keeps the bundle that a calibration replaces, so that there is a way back."""

from pathlib import Path

from edgefas._helpers.files import StrPath, atomic_write, checked_path
from edgefas.bundle import Bundle, check_destination
from edgefas.errors import InputError, from_os_error


def previous_path(output: Path) -> Path:
    """Return where the bundle that was replaced at `output` is kept."""
    return output.parent / f"{output.name}.previous"


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise from_os_error(error, f"Cannot read {path}") from error


def _write(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def save_and_keep(bundle: Bundle, output: Path) -> Path | None:
    """Write a bundle, and keep the file that it replaces.

    Args:
        bundle: The new bundle.
        output: Where it goes. A server that watches this path always finds a whole bundle there.

    Returns:
        Where the replaced file is kept, or None if there was none.

    Raises:
        InputError: A path cannot be written.
        MachineError: The disk is full, read-only or failing.
    """
    replaced = _read(output)
    if replaced is not None:
        _write(previous_path(output), replaced)
    bundle.save(output)
    return None if replaced is None else previous_path(output)


def restore(output: StrPath) -> Bundle:
    """Bring back the bundle that the last calibration replaced.

    The two files change places, so nothing is lost, and a second call brings the calibration back.

    Args:
        output: The path that was given to `calibrate` as its output.

    Returns:
        The bundle that is now at `output`.

    Raises:
        InputError: No replaced bundle is kept for this path, or the file there is no bundle.
        ModelError: The kept bundle is damaged.
        MachineError: The disk is full, read-only or failing.

    Example:
        edgefas.calibrate("footage/", "door.edgefas")
        edgefas.restore("door.edgefas")
    """
    output = checked_path(output, "output")
    kept = previous_path(output)
    if (content := _read(kept)) is None:
        raise InputError(
            f"There is nothing to restore: {kept} does not exist. It is written when a "
            "calibration replaces a bundle."
        )
    bundle = Bundle.load(kept)
    check_destination(output)
    replaced = _read(output)
    _write(output, content)
    if replaced is not None:
        _write(kept, replaced)
    return bundle
