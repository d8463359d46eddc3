"""Holds the settings from which Detectors are made later, or on another machine."""

import copy
import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator

from edgefas._helpers.schema import Schema
from edgefas.backends.sharing import SharedNetworks
from edgefas.bundle import Bundle
from edgefas.detector import Detector
from edgefas.errors import Error
from edgefas.pipeline.locator import Locator
from edgefas.pipeline.policy import MIN_FACE_SIZE, Strictness


def _lower(value: object) -> str:
    return str(value).lower()


StrictnessSetting = Annotated[Strictness, BeforeValidator(_lower)]
"""A level of strictness as a person types it, in capitals or not."""


class DetectorSettings(Schema):
    """The arguments of a Detector, in a form that a config can hold and a cluster can send.

    Each field means what the Detector's argument of the same name does.
    """

    model_config = {"allow_inf_nan": True}  # noqa: RUF012 (Detector checks the values)

    model: Path | None = None
    backend: Annotated[Literal["auto", "tensorrt", "cpu"], BeforeValidator(_lower)] = "auto"
    locator: str | None = None
    min_face_size: float = MIN_FACE_SIZE
    strictness: StrictnessSetting = "balanced"

    def open(self, threads: int | None = None, bundle: Bundle | None = None) -> Detector:
        """Make a Detector with these settings.

        Args:
            threads: As for a Detector.
            bundle: The content of `model`, if it has been read already.

        Raises:
            Error: As for a Detector, a setting, the model or the back end cannot be used.
        """
        return Detector(
            bundle or self.model,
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
            digest.update(stage.fitted_bytes)
        return digest.hexdigest()


def at_strictness(detector: Detector, strictness: Strictness) -> Detector:
    """Return a detector that judges at another level, on the same loaded networks.

    Args:
        detector: The detector to follow in every other setting. It is not changed.
        strictness: The level.
    """
    if strictness == detector.policy.strictness:
        return detector
    other = copy.copy(detector)
    other.policy = detector.bundle.policy(detector.policy.min_face_size, strictness)
    return other


class DetectorPool:
    """Makes detectors that load nothing twice, for cameras with settings of their own.

    Each model file is read once, and bundles that hold the same network share its memory. All the
    detectors run on the back end of the first, since a stream chooses its decoders for one.

    Args:
        threads: As for a Detector.
    """

    def __init__(self, threads: int | None = None) -> None:
        self._threads, self._networks = threads, SharedNetworks()
        self._bundles: dict[Path | None, Bundle] = {}
        self._detectors: dict[DetectorSettings, Detector] = {}

    def _load(self, model: Path | None) -> Bundle:
        known = {s.network: s.network for bundle in self._bundles.values() for s in bundle.stages}
        first, *rest = (
            replace(stage, network=known.get(stage.network, stage.network))
            for stage in Bundle.load(model).stages
        )
        return replace(first, second=rest[0]) if rest else first

    def _open(self, settings: DetectorSettings, bundle: Bundle) -> Detector:
        if first := next(iter(self._detectors.values()), None):
            settings = settings.model_copy(update={"backend": first.backend})
        with self._networks.in_use():
            detector = settings.open(self._threads, bundle)
        detector.check()
        return detector

    def get(self, settings: DetectorSettings) -> Detector:
        """Return a detector that has run once, and load what is not loaded yet.

        Args:
            settings: Its settings.

        Raises:
            Error: As for a Detector, a setting, the model or the back end cannot be used.
        """
        key = settings.portable().model_copy(update={"strictness": "balanced"})
        if key.model not in self._bundles:
            self._bundles[key.model] = self._load(settings.model)
        if key not in self._detectors:
            self._detectors[key] = self._open(key, self._bundles[key.model])
        return at_strictness(self._detectors[key], settings.strictness)

    def for_cameras(self, cameras: Mapping[str, DetectorSettings]) -> dict[str, Detector]:
        """Return each camera's detector. Cameras with equal settings get the same one.

        Args:
            cameras: Each camera's settings, by name.

        Raises:
            Error: As for `get`. If the cameras' settings differ, the message names the camera.
        """
        made: dict[DetectorSettings, Detector] = {}
        for name, settings in cameras.items():
            try:
                made[settings] = made.get(settings) or self.get(settings)
            except Error as error:
                if len(set(cameras.values())) == 1:
                    raise
                raise type(error)(f"{name}: {error}") from error
        return {name: made[settings] for name, settings in cameras.items()}

    def reload(self, model: Path) -> None:
        """Read a model's file again, so that `get` gives new detectors for it.

        Args:
            model: The file.

        Raises:
            Error: The new model cannot be used. The old detectors then all stay.
        """
        model, bundle = model.absolute(), self._load(model)
        self._detectors |= {
            key: self._open(key, bundle) for key in self._detectors if key.model == model
        }
        self._bundles[model] = bundle
