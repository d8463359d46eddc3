"""The model bundle: one versioned zip file with no pickle in it. docs/formats.md has the format."""

import json
import zipfile
import zlib
from collections.abc import Sized
from dataclasses import dataclass, field, replace
from pathlib import Path
from stat import S_ISLNK
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from edgefas._helpers import limits
from edgefas._helpers.files import StrPath, atomic_write, checked_path
from edgefas._helpers.schema import Schema, explain
from edgefas.errors import InputError, ModelError
from edgefas.gaussians import Gaussians
from edgefas.graphs.golden_inputs import GOLDEN_COUNT
from edgefas.graphs.networks import Variant, logit_columns
from edgefas.pipeline.policy import MIN_FACE_SIZE, Gates, GaussianName, Policy, Thresholds
from edgefas.pipeline.scores import Correction
from edgefas.pipeline.views import Views

FORMAT_VERSION = 2
STARTER = Path(__file__).with_name("models") / "starter.edgefas"
_SECOND = "second/"
_TEXT_BYTES = 1 << 20
_ANY_RATIO_BYTES, _MAX_RATIO = 100_000_000, 10
_FLOAT = np.dtype("<f4")
# zipfile raises all of these for a file that is cut short or has a byte changed.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValueError)


class Description(Schema):
    """bundle.json."""

    format_version: int = FORMAT_VERSION
    name: str
    precision: Literal["int8", "fp32"]
    """Of the stored weights."""
    views: Views
    features: PositiveInt
    head_width: Literal[2, 4] = 2
    """How many of the columns in edgefas.pipeline.scores the network's head has."""
    gaussians: tuple[GaussianName, ...] = Field(min_length=1)
    gates: Gates = Gates()
    thresholds: tuple[Thresholds, ...]
    thresholds_note: str
    """How they were set."""
    corrections: dict[Variant, Correction]
    """For each form that passed the parity gate."""
    typical_distance: tuple[PositiveFloat, ...]
    """The median for live validation faces, by the number of views."""
    known_attacks: tuple[NonNegativeInt, ...]
    """How many the bundle remembers, by the number of views."""

    @model_validator(mode="after")
    def _complete(self) -> "Description":
        per_view: list[Sized] = [self.thresholds, self.typical_distance, self.known_attacks]
        per_view += (
            part for c in self.corrections.values() for part in (c.logit_shift, c.distance_scale)
        )
        if any(len(part) != self.views.count for part in per_view):
            raise ValueError("thresholds, corrections and counts need one entry for each view")
        if self.precision not in self.corrections:
            raise ValueError(f"corrections lacks {self.precision}")
        return self

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the bundle's arrays."""
        views, count, width = self.views.count, len(self.gaussians), self.features
        with_logits = width + len(logit_columns(self.head_width))
        shapes = {
            "means": (views, count, width),
            "factors": (views, count, width, width),
            "probes": (GOLDEN_COUNT, with_logits),
        }
        return shapes | {
            f"attacks{v}": (n, v, with_logits) for v, n in enumerate(self.known_attacks, 1)
        }


@dataclass(frozen=True)
class Bundle:
    """A model: its network, its Gaussians, its thresholds and its card.

    Example:
        print(Bundle.load("door.edgefas").card)
    """

    description: Description
    network: bytes = field(repr=False)
    gaussians: tuple[Gaussians, ...]
    """For each view."""
    card: str = field(repr=False)
    golden_outputs: NDArray[np.float32] = field(repr=False)
    """The float network's features and logits on edgefas.graphs.golden_inputs, for an engine's self-check."""
    known_attacks: tuple[NDArray[np.float32], ...] = field(repr=False)
    """By the number of views, (N, views, ...): each view's features, then its logits."""
    second: "Bundle | None" = None
    """The second stage, which judges the faces that this network leaves in doubt."""

    def __post_init__(self) -> None:
        if self.second is None:
            return
        ours, theirs = self.description.views, self.second.description.views
        if self.second.second or ours.count != theirs.count:
            raise ModelError("A second stage has as many views as the first, and no third stage.")

    @property
    def stages(self) -> tuple["Bundle", ...]:
        """This bundle, and then its second stage if it has one."""
        return (self, self.second) if self.second else (self,)

    def changed(self, **settings: Any) -> "Bundle":
        """A copy with other values in its description."""
        return replace(self, description=Description(**dict(self.description) | settings))

    def policy(self, min_face_size: float = MIN_FACE_SIZE) -> Policy:
        """The rules that turn this model's evidence into verdicts."""
        described = self.description
        second = self.second.policy(min_face_size) if self.second else None
        return Policy(
            described.gates, described.thresholds, described.gaussians, min_face_size, second
        )

    def _members(self) -> dict[str, bytes]:
        members = {
            "bundle.json": self.description.model_dump_json(indent=2, by_alias=True).encode(),
            "card.md": self.card.encode(),
            "network.onnx": self.network,
        }
        means, factors = zip(*((view.means, view.factors) for view in self.gaussians), strict=True)
        arrays = means, factors, self.golden_outputs, *self.known_attacks
        for name, array in zip(self.description.shapes(), arrays, strict=True):
            members[f"{name}.f32"] = np.array(array, _FLOAT).tobytes()
        if self.second:
            members |= {_SECOND + name: data for name, data in self.second._members().items()}
        return members

    def save(self, path: StrPath) -> None:
        """Write the bundle to `path`, whole or not at all, in the newest format."""
        with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
            for name, data in self._members().items():
                # A bare ZipInfo has a fixed date, so equal bundles are equal files.
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)

    @classmethod
    def load(cls, path: StrPath | None = None) -> "Bundle":
        """None for the starter."""
        path = STARTER if path is None else checked_path(path, "model")
        try:
            with zipfile.ZipFile(path) as archive:
                return _unpack(archive)
        except ModelError as error:
            raise ModelError(f"Cannot use the bundle {path}: {error}") from error
        except OSError as error:
            raise ModelError(
                f"Cannot read the bundle {path}: {error.strerror}. Check the path."
            ) from error
        except _DAMAGE as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            raise ModelError(
                f"{path} is damaged or is not an edgefas bundle ({cause}). Copy or export it again."
            ) from error


def _member(archive: zipfile.ZipFile, name: str, most: int) -> bytes:
    """Members are read by name and never written out, so a path inside leads nowhere."""
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} has an unknown compression")
    if member.file_size > most:
        raise ModelError(f"{name} unpacks to more than the limit of {most:,} bytes.")
    with archive.open(member) as file:
        return file.read(member.file_size + 1)  # without a size, a false header would be no limit


def _unpack(archive: zipfile.ZipFile) -> Bundle:
    # Weights hardly compress, so a small file that unpacks to a great deal is no model.
    packed = Path(str(archive.filename)).stat().st_size
    most = min(_ANY_RATIO_BYTES + _MAX_RATIO * packed, limits.MODEL_BYTES)
    if sum(member.file_size for member in archive.infolist()) > most:
        raise ModelError(f"it unpacks to more than the limit of {most:,} bytes.")
    for member in archive.infolist():
        if (
            member.filename.startswith("/")
            or ".." in member.filename
            or S_ISLNK(member.external_attr >> 16)
        ):
            raise ModelError(f"{member.filename!r} points outside it. Export it again.")
    first = _unpack_stage(archive, "")
    # Any of its members will do: a first stage must not run alone because one name was damaged.
    if any(name.startswith(_SECOND) for name in archive.namelist()):
        return replace(first, second=_unpack_stage(archive, _SECOND))
    return first


def _unpack_stage(archive: zipfile.ZipFile, folder: str) -> Bundle:
    def read(name: str, limit: int = limits.MODEL_BYTES) -> bytes:
        return _member(archive, folder + name, limit)

    settings = json.loads(read("bundle.json", _TEXT_BYTES))
    version = settings["format_version"] if isinstance(settings, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ModelError(
            f"it has format version {version}, and this edgefas reads up to {FORMAT_VERSION}. "
            "Upgrade edgefas."
        )
    # Version 2 only added to version 1, so the defaults are the whole migration.
    description = Description.model_validate(settings).model_copy(
        update={"format_version": FORMAT_VERSION}
    )
    means, factors, golden_outputs, *attacks = (
        np.frombuffer(read(f"{name}.f32"), _FLOAT).reshape(shape)
        for name, shape in description.shapes().items()
    )
    return Bundle(
        description,
        read("network.onnx"),
        tuple(map(Gaussians.from_factors, means, factors)),
        read("card.md", _TEXT_BYTES).decode(),
        golden_outputs,
        tuple(attacks),
    )


def check_destination(output: Path, *sources: Path) -> None:
    """Only another bundle may be written over, and never one that is being read."""
    if not output.exists():
        return
    if any(source.exists() and output.samefile(source) for source in sources):
        raise InputError(f"{output} is the model that is being read. Choose another output.")
    try:
        with zipfile.ZipFile(output) as archive:
            archive.getinfo("bundle.json")
    except (OSError, *_DAMAGE):
        raise InputError(f"{output} exists and is not a bundle. Choose another output.") from None
