"""Reads a site's cameras and outputs from a YAML file and from the command line."""

import difflib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    BeforeValidator,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)

from edgefas._helpers import limits
from edgefas._helpers.files import plain_name
from edgefas._helpers.schema import Schema, explain
from edgefas._helpers.yaml_files import read_yaml
from edgefas.errors import InputError
from edgefas.settings import DetectorSettings, StrictnessSetting
from edgefas.video.addresses import public_name
from edgefas.video.zones import Zone


def _check_keys(given: object, known: Collection[str]) -> object:
    """Refuse an unknown key, and say what could stand in its place."""
    for key in given if isinstance(given, Mapping) else ():
        if key not in known:
            close = difflib.get_close_matches(str(key).lower(), known, 1)
            remedy = f"Did you mean `{close[0]}`?" if close else "Check its name and its indent."
            raise ValueError(f"`{key}` is unknown. {remedy} The keys here are {', '.join(known)}")
    return given


def _unquoted(value: object) -> object:
    return int(value) if isinstance(value, str) and value.isdecimal() else value


class Camera(Schema):
    """One source, and how it is mounted. An address alone may be given in its place."""

    model_config = {"coerce_numbers_to_str": True}  # noqa: RUF012 (a USB camera is a number)

    address: SecretStr
    """A file's path, a URL, a USB camera's number or a GStreamer pipeline."""
    rotate: Annotated[Literal[0, 90, 180, 270], BeforeValidator(_unquoted)] = 0
    """Degrees by which to turn its frames clockwise."""

    @model_validator(mode="before")
    @classmethod
    def _from_address(cls, value: object) -> object:
        is_whole = isinstance(value, Mapping | Camera)
        return _check_keys(value, cls.model_fields) if is_whole else {"address": value}


class SiteCamera(Camera):
    """A camera in a site's config. A setting that is left out is None, and has the site's value.

    Attributes:
        model: The bundle that judges its faces.
        strictness: Its level of strictness.
        min_face_size: Its smallest face to judge, in pixels.
        zone: The part of its picture outside which faces are ignored.
    """

    model: Path | None = None
    strictness: StrictnessSetting | None = None
    min_face_size: float | None = None
    zone: Zone | None = None

    @field_validator("model", "strictness", "min_face_size", "zone", mode="before")
    @classmethod
    def _has_a_value(cls, value: object) -> object:
        """Refuse a blank, which would silently give the camera a setting that was not meant."""
        if value is None or value == "":
            raise ValueError("it is empty. Give it a value, or remove the line")
        return value


class Site(DetectorSettings):
    """The settings of `edgefas stream` and `edgefas serve`.

    Attributes:
        cameras: The sources, by name.
        mqtt: The URL of the broker that gets the events.
        webhook: The URL that gets each event as a POST.
        metrics: Where Prometheus metrics are served: a port on loopback, or host:port.
        record: A folder for annotated video.
    """

    model_config = {"coerce_numbers_to_str": True}  # noqa: RUF012 (a port is a number)

    cameras: dict[str, SiteCamera] = Field(max_length=limits.CAMERAS)
    mqtt: SecretStr | None = None
    webhook: SecretStr | None = None
    metrics: Annotated[str, Field(pattern=r"^(.+:)?\d{1,5}$")] | None = None
    record: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def _has_known_keys(cls, value: object) -> object:
        return _check_keys(value, cls.model_fields)

    def camera_settings(self) -> dict[str, DetectorSettings]:
        """Return the settings of each camera's detector: its own, and for the rest the site's."""
        names = set(DetectorSettings.model_fields)
        shared = self.model_dump(include=names)
        return {
            name: DetectorSettings(**shared | camera.model_dump(include=names, exclude_none=True))
            for name, camera in self.cameras.items()
        }


def name_cameras(sources: Sequence[str], taken: Collection[str] = ()) -> dict[str, str]:
    """Give each address a name of its own that holds no password.

    Args:
        sources: The addresses. Names that would repeat get a number, as in "door.local-2".
        taken: Names that are in use already.

    Returns:
        The addresses by name, in the same order.
    """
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
    """Combine a site's config file with the command line.

    Args:
        path: The YAML file, if there is one.
        sources: More addresses, which are named after their files or hosts.
        changes: Options that replace the file's settings. A value of None changes nothing.

    Returns:
        The checked settings.

    Raises:
        InputError: The file cannot be read, or a setting is wrong.
    """
    settings = read_yaml(path) if path else {}
    cameras = settings.get("cameras") or {}
    if not isinstance(cameras, dict):
        raise InputError(f"{path} needs `cameras:`, with a `name: address` line for each.")
    if str(cameras.get("model")).endswith(".edgefas"):  # It would be read as a camera's address.
        raise InputError(f"In {path}, `model` stands among the cameras' names. Check its indent.")
    given = {key: value for key, value in changes.items() if value is not None}
    try:
        return Site.model_validate(
            settings | given | {"cameras": cameras | name_cameras(sources, cameras)}
        )
    except ValidationError as error:  # It is not chained, since its message quotes passwords.
        raise InputError(f"Cannot use the settings: {explain(error)}") from None
