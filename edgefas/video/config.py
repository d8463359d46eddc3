"""A site's cameras and outputs, from a YAML file or from the command line."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import Field, SecretStr, ValidationError

from edgefas import limits
from edgefas.data.tables import read_text
from edgefas.errors import InputError
from edgefas.schema import explain
from edgefas.settings import DetectorSettings
from edgefas.video.addresses import public_name


class Site(DetectorSettings):
    model_config = {"coerce_numbers_to_str": True}  # noqa: RUF012 (a USB camera is a number)

    cameras: dict[str, SecretStr] = Field(max_length=limits.CAMERAS)
    mqtt: SecretStr | None = None
    webhook: SecretStr | None = None
    metrics: Annotated[str, Field(pattern=r"^(.+:)?\d{1,5}$")] | None = None
    """A port on loopback, or host:port."""
    record: Path | None = None
    """A folder for annotated video."""

    @property
    def addresses(self) -> dict[str, str]:
        return {name: address.get_secret_value() for name, address in self.cameras.items()}


def name_cameras(sources: Sequence[str]) -> dict[str, str]:
    seen: Counter[str] = Counter()
    cameras: dict[str, str] = {}
    for source in sources:
        name = base = public_name(source)
        while name in cameras:
            seen[base] += 1
            name = f"{base}-{seen[base] + 1}"
        cameras[name] = source
    return cameras


class _Loader(yaml.SafeLoader):
    """A camera that is named twice must not vanish in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = Counter(str(key.value) for key, _ in node.value)
        for name in (name for name, count in names.items() if count > 1):
            raise InputError(f"The config has {name!r} twice. Rename or remove one.")
        return super().construct_mapping(node, deep)


def load_site(path: Path | None, sources: Sequence[str], changes: Mapping[str, object]) -> Site:
    """The file's settings, with the command line's sources added and its options on top."""
    try:
        settings = yaml.load(read_text(path), _Loader) if path else {}
        cameras = (settings.get("cameras") or {}) | name_cameras(sources)
        given = {key: value for key, value in changes.items() if value is not None}
        return Site.model_validate(settings | given | {"cameras": cameras})
    # None of these is chained, since their messages quote the file, passwords and all.
    except yaml.YAMLError as error:
        line = (
            error.problem_mark.line + 1
            if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark
            else 1
        )
        raise InputError(
            f"{path}, line {line}: not YAML. Indent with spaces, and quote addresses."
        ) from None
    except (AttributeError, TypeError):
        raise InputError(
            f"{path} needs `cameras:`, with a `name: address` line for each."
        ) from None
    except ValidationError as error:
        raise InputError(f"Cannot use the settings: {explain(error)}") from None
