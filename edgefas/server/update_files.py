"""Keeps the models that cameras have learnt from their labels, beside the review store."""

import hashlib
from pathlib import Path

from edgefas._helpers.files import make_folder
from edgefas.errors import from_os_error

_FOLDER = "models"
_NAME_LENGTH = 16


def _key(camera: str) -> str:
    """A camera's name is any text, so it cannot be a file's name."""
    return hashlib.sha256(camera.encode(errors="replace")).hexdigest()[:_NAME_LENGTH]


class UpdateFiles:
    """Names each update's file for its camera and for the model that it was built on.

    So an update is never taken for another camera's, and is not found once the camera has been
    given another model. The configured models lie elsewhere, and are never written.

    Args:
        store: The review store's folder.
    """

    def __init__(self, store: Path) -> None:
        self._folder = store.absolute() / _FOLDER

    def path(self, camera: str, digest: str) -> Path:
        """Return where a camera's update lies, if it has one.

        Args:
            camera: The camera's name.
            digest: The SHA-256 of its configured model's file, in hexadecimal.
        """
        return self._folder / f"{_key(camera)}-{digest[:_NAME_LENGTH]}.edgefas"

    def of_camera(self, camera: str) -> list[Path]:
        """Return all of a camera's files, whichever model they were built on."""
        return sorted(self._folder.glob(f"{_key(camera)}-*"))

    def prepare(self) -> None:
        """Make the folder, which only its owner can open.

        Raises:
            Error: It cannot be made.
        """
        try:
            make_folder(self._folder, private=True)
        except OSError as error:
            raise from_os_error(error, f"Cannot write {self._folder}") from error

    def delete(self, *paths: Path) -> None:
        """Delete some of the files. One that is missing is no error.

        Raises:
            Error: A file cannot be deleted.
        """
        try:
            for path in paths:
                path.unlink(missing_ok=True)
        except OSError as error:
            raise from_os_error(error, f"Cannot delete from {self._folder}") from error
