"""A site's cameras and outputs, from a YAML file or from the command line."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, SecretStr, ValidationError, model_validator

from edgefas._helpers import limits
from edgefas._helpers.files import plain_name
from edgefas._helpers.schema import Schema, explain
from edgefas._helpers.yaml_files import read_yaml
from edgefas.errors import InputError
from edgefas.settings import DetectorSettings
from edgefas.video.addresses import public_name


class Camera(Schema):
    """One source, and how it is mounted. A bare address stands for one with no other setting."""

    model_config = {"coerce_numbers_to_str": True}  # noqa: RUF012 (a USB camera is a number)

    address: SecretStr
    rotate: Literal[0, 90, 180, 270] = 0
    """Degrees by which to turn its frames clockwise."""

    @model_validator(mode="before")
    @classmethod
    def _from_address(cls, value: object) -> object:
        return value if isinstance(value, Mapping | Camera) else {"address": value}


class Site(DetectorSettings):
    """The settings of `edgefas stream` and `edgefas serve`."""

    model_config = {"coerce_numbers_to_str": True}  # noqa: RUF012 (a port is a number)

    cameras: dict[str, Camera] = Field(max_length=limits.CAMERAS)
    mqtt: SecretStr | None = None
    webhook: SecretStr | None = None
    metrics: Annotated[str, Field(pattern=r"^(.+:)?\d{1,5}$")] | None = None
    """A port on loopback, or host:port."""
    record: Path | None = None
    """A folder for annotated video."""


def name_cameras(sources: Sequence[str], taken: Collection[str] = ()) -> dict[str, str]:
    seen: Counter[str] = Counter()
    cameras: dict[str, str] = {}
    for source in sources:
        name = base = plain_name(public_name(source))
        while name in cameras or name in taken:
            seen[base] += 1
            name = f"{base}-{seen[base] + 1}"
        cameras[name] = source
    return cameras


def load_site(path: Path | None, sources: Sequence[str], changes: Mapping[str, object]) -> Site:
    """The file's settings, with the command line's sources added and its options on top."""
    settings = read_yaml(path) if path else {}
    cameras = settings.get("cameras") or {}
    if not isinstance(cameras, dict):
        raise InputError(f"{path} needs `cameras:`, with a `name: address` line for each.")
    given = {key: value for key, value in changes.items() if value is not None}
    try:
        return Site.model_validate(
            settings | given | {"cameras": cameras | name_cameras(sources, cameras)}
        )
    except ValidationError as error:  # not chained, since its message quotes passwords
        raise InputError(f"Cannot use the settings: {explain(error)}") from None
