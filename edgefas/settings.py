"""Holds the settings from which a Detector is made later, or on another machine."""

import hashlib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator

from edgefas._helpers.schema import Schema
from edgefas.bundle import Bundle
from edgefas.detector import Detector
from edgefas.pipeline.locator import Locator
from edgefas.pipeline.policy import MIN_FACE_SIZE, Strictness


def _lower(value: object) -> str:
    return str(value).lower()


class DetectorSettings(Schema):
    """The arguments of a Detector, in a form that a config can hold and a cluster can send.

    Each field means what the Detector's argument of the same name does.
    """

    model_config = {"allow_inf_nan": True}  # noqa: RUF012 (Detector checks the values)

    model: Path | None = None
    backend: Annotated[Literal["auto", "tensorrt", "cpu"], BeforeValidator(_lower)] = "auto"
    locator: str | None = None
    min_face_size: float = MIN_FACE_SIZE
    strictness: Annotated[Strictness, BeforeValidator(_lower)] = "balanced"

    def open(self, threads: int | None = None) -> Detector:
        """Make a Detector with these settings.

        Args:
            threads: As for a Detector.

        Raises:
            Error: As for a Detector, a setting, the model or the back end cannot be used.
        """
        return Detector(
            self.model,
            self.backend,
            locator=self.locator,
            min_face_size=self.min_face_size,
            threads=threads,
            strictness=self.strictness,
        )

    def portable(self) -> "DetectorSettings":
        """Return only the detector's settings, with absolute paths that work from any folder."""
        is_file = self.locator not in (None, "yunet")
        return DetectorSettings(
            model=self.model and self.model.absolute(),
            backend=self.backend,
            locator=str(Path(str(self.locator)).absolute()) if is_file else self.locator,
            min_face_size=self.min_face_size,
            strictness=self.strictness,
        )

    def fingerprint(self) -> str:
        """Return a hash of the model's and the locator's content, and of the policy's settings.

        It does not depend on where the files lie, or on the back end.

        Raises:
            ModelError: The bundle or the locator cannot be read.
        """
        digest = hashlib.sha256(f"{self.min_face_size:g} {self.strictness}".encode())
        digest.update(Locator.load(self.locator).network.stored)
        for stage in Bundle.load(self.model).stages:
            digest.update(repr(stage.description).encode() + stage.network)
            for view in stage.gaussians:
                digest.update(view.means.tobytes() + view.factors.tobytes())
        return digest.hexdigest()
