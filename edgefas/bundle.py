"""Reads and writes a model's bundle, which is one versioned zip file with no pickle in it.

docs/formats.md describes the format.
"""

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
from edgefas.pipeline.policy import (
    MIN_FACE_SIZE,
    Gates,
    GaussianName,
    Policy,
    Strictness,
    Thresholds,
)
from edgefas.pipeline.refit import LIFTS, Exemplars, Refit
from edgefas.pipeline.scores import Correction
from edgefas.pipeline.views import Views

FORMAT_VERSION = 2
STARTER = Path(__file__).with_name("models") / "starter.edgefas"
_SECOND = "second/"
_TEXT_BYTES = _SAMPLE_BYTES = 1 << 20
_ANY_RATIO_BYTES, _MAX_RATIO = 100_000_000, 10
_FLOAT = np.dtype("<f4")
# zipfile raises all of these for a file that is cut short or has a byte changed.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValueError)


class Description(Schema):
    """The settings of one stage of a model, which a bundle stores as bundle.json."""

    format_version: int = FORMAT_VERSION
    name: str
    """The model's name, for messages and reports."""
    precision: Literal["int8", "fp32"]
    """The precision of the stored weights."""
    views: Views
    features: PositiveInt
    """The length of the feature vector of one view."""
    head_width: Literal[2, 4] = 2
    """How many of the columns that edgefas.graphs.networks names are in the network's head."""
    gaussians: tuple[GaussianName, ...] = Field(min_length=1)
    gates: Gates = Gates()
    thresholds: tuple[Thresholds, ...]
    """The thresholds for faces that are judged on one view, then on two."""
    thresholds_note: str
    """How the thresholds were set, in words."""
    corrections: dict[Variant, Correction]
    """The correction of each precision variant that passed the parity gate."""
    typical_distance: tuple[PositiveFloat, ...]
    """The median distance of the live validation faces, for one view and then for two."""
    known_attacks: tuple[NonNegativeInt, ...]
    """How many attack samples the bundle keeps the features of, for one view and then for two."""
    known_live: tuple[NonNegativeInt, ...] = ()
    """The same for live faces. It is empty if the bundle keeps none."""
    is_refitted: bool = False
    """Whether a calibration has taught it a site's faces, which `Bundle.refit` then holds."""

    @model_validator(mode="after")
    def _complete(self) -> "Description":
        per_view: list[Sized] = [self.thresholds, self.typical_distance, self.known_attacks]
        per_view += [self.known_live] if self.known_live else []
        per_view += (
            part for c in self.corrections.values() for part in (c.logit_shift, c.distance_scale)
        )
        if any(len(part) != self.views.count for part in per_view):
            raise ValueError("thresholds, corrections and counts need one entry for each view")
        if self.precision not in self.corrections:
            raise ValueError(f"corrections lacks {self.precision}")
        return self

    @property
    def live_gaussians(self) -> tuple[int, ...]:
        """The indices of the Gaussians of live faces."""
        return tuple(index for index, gaussian in enumerate(self.gaussians) if gaussian.live)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shape of each of the stage's arrays, by its stored name without `.f32`.

        The array that is stored as `probes` holds the outputs on the golden inputs. A length of -1
        follows from the array's size.
        """
        views, count, width = self.views.count, len(self.gaussians), self.features
        with_logits = width + len(logit_columns(self.head_width))
        shapes = {
            "means": (views, count, width),
            "factors": (views, count, width, width),
            "probes": (GOLDEN_COUNT, with_logits),
        }
        for name, counts in (("attacks", self.known_attacks), ("live", self.known_live)):
            shapes |= {f"{name}{v}": (n, v, with_logits) for v, n in enumerate(counts, 1)}
        cases = range(1, views + 1) if self.is_refitted else ()
        return shapes | {f"refit{v}": (-1, v * (width + 1) + LIFTS) for v in cases}


@dataclass(frozen=True)
class Bundle:
    """A model: its network, its Gaussians, its thresholds and its model card.

    Attributes:
        description: The model's name, views, thresholds and other settings.
        network: The ONNX file of the backbone and its head.
        gaussians: The Gaussians of each view.
        card: The model card, in Markdown.
        golden_outputs: The float network's features and logits on the golden inputs, which a GPU
            engine must reproduce before it is used.
        known_attacks: Attack samples that a calibration must keep refusing, for one view and then
            for two. Each array is (N, views, ...), with a view's features and then its logits.
        second: The second stage, which judges the faces that this network is unsure of.
        known_live: Live faces that a calibration must keep letting in, laid out like
            `known_attacks`. It is empty for a bundle that keeps none, as in version 1.
        refit: What calibrations have taught this stage, if anything.

    Raises:
        ModelError: The second stage has another number of views, or has a second stage itself.

    Example:
        print(Bundle.load("door.edgefas").card)
    """

    description: Description
    network: bytes = field(repr=False)
    gaussians: tuple[Gaussians, ...]
    card: str = field(repr=False)
    golden_outputs: NDArray[np.float32] = field(repr=False)
    known_attacks: tuple[NDArray[np.float32], ...] = field(repr=False)
    second: "Bundle | None" = None
    known_live: tuple[NDArray[np.float32], ...] = field(default=(), repr=False)
    refit: Refit | None = field(default=None, repr=False)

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

    @property
    def fitted_bytes(self) -> bytes:
        """The numbers of this stage's Gaussians and refit, by which calibrations are told apart."""
        arrays = [array for view in self.gaussians for array in (view.means, view.factors)]
        arrays += [case.rows for case in self.refit.cases] if self.refit else []
        return b"".join(array.tobytes() for array in arrays)

    def changed(self, **settings: Any) -> "Bundle":
        """Return a copy with other values in this stage's description.

        Args:
            **settings: New values for fields of `Description`.

        Raises:
            pydantic.ValidationError: A name or a value does not fit the description.

        Example:
            renamed = Bundle.load().changed(name="lobby")
            assert renamed.description.name == "lobby"
        """
        return replace(self, description=Description(**dict(self.description) | settings))

    def policy(
        self, min_face_size: float = MIN_FACE_SIZE, strictness: Strictness = "balanced"
    ) -> Policy:
        """Return the rules that turn this model's scores into verdicts.

        Args:
            min_face_size: Faces below this many pixels are `too_small`.
            strictness: "lenient", "balanced" or "strict", as for a Detector.

        Example:
            print(Bundle.load().policy(min_face_size=64).thresholds)
        """
        described = self.description
        second = self.second.policy(min_face_size, strictness) if self.second else None
        return Policy(
            described.gates,
            described.thresholds,
            described.gaussians,
            min_face_size,
            second,
            strictness,
        )

    def _members(self) -> dict[str, bytes]:
        members = {
            "bundle.json": self.description.model_dump_json(indent=2, by_alias=True).encode(),
            "card.md": self.card.encode(),
            "network.onnx": self.network,
        }
        means, factors = zip(*((view.means, view.factors) for view in self.gaussians), strict=True)
        arrays = means, factors, self.golden_outputs, *self.known_attacks, *self.known_live
        arrays += tuple(case.rows for case in self.refit.cases) if self.refit else ()
        for name, array in zip(self.description.shapes(), arrays, strict=True):
            members[f"{name}.f32"] = np.array(array, _FLOAT).tobytes()
        if self.second:
            members |= {_SECOND + name: data for name, data in self.second._members().items()}
        return members

    def save(self, path: StrPath) -> None:
        """Write the bundle in the newest format. The file appears whole or not at all.

        Args:
            path: The file to write. An older file there is replaced.

        Raises:
            InputError: The path cannot be written.
            MachineError: The disk is full, read-only or failing.

        Example:
            Bundle.load().save("copy.edgefas")
        """
        with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
            for name, data in self._members().items():
                # A new ZipInfo has a fixed date, so equal bundles give equal files.
                archive.writestr(zipfile.ZipInfo(name), data, _compression_for(data))

    @classmethod
    def load(cls, path: StrPath | None = None) -> "Bundle":
        """Read a bundle of this or any earlier format version.

        Args:
            path: The bundle's file. The default is the starter model.

        Raises:
            InputError: `path` is not a path.
            ModelError: The file is missing, damaged, too large, or of a newer format.

        Example:
            print(Bundle.load("door.edgefas").description.name)
        """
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


def _compression_for(data: bytes) -> int:
    """Leave a member as it is if it hardly shrinks, since to unpack it would slow every start."""
    sample = data[len(data) // 2 :][:_SAMPLE_BYTES]
    is_dense = len(zlib.compress(sample)) > 0.75 * _SAMPLE_BYTES
    return zipfile.ZIP_STORED if is_dense else zipfile.ZIP_DEFLATED


def _member(archive: zipfile.ZipFile, name: str, max_bytes: int) -> bytes:
    """Read one member into memory. Nothing is unpacked to disk, so its name can do no harm."""
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} has an unknown compression")
    if member.file_size > max_bytes:
        raise ModelError(f"{name} unpacks to more than the limit of {max_bytes:,} bytes.")
    with archive.open(member) as file:
        # A header may understate the size, so the read itself must be limited too.
        return file.read(member.file_size + 1)


def _unpack(archive: zipfile.ZipFile) -> Bundle:
    # Weights hardly compress, so a small file that unpacks to a great deal is no model.
    packed = Path(str(archive.filename)).stat().st_size
    max_bytes = min(_ANY_RATIO_BYTES + _MAX_RATIO * packed, limits.MODEL_BYTES)
    if sum(member.file_size for member in archive.infolist()) > max_bytes:
        raise ModelError(f"it unpacks to more than the limit of {max_bytes:,} bytes.")
    for member in archive.infolist():
        if (
            member.filename.startswith("/")
            or ".." in member.filename
            or S_ISLNK(member.external_attr >> 16)
        ):
            raise ModelError(f"{member.filename!r} points outside it. Export it again.")
    first = _unpack_stage(archive, "")
    # Any member of the second stage counts, so one damaged name cannot leave the first stage alone.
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
    # Version 2 only added fields to version 1, so their defaults are the whole migration.
    description = Description.model_validate(settings).model_copy(
        update={"format_version": FORMAT_VERSION}
    )
    means, factors, golden_outputs, *known = (
        np.frombuffer(read(f"{name}.f32"), _FLOAT).reshape(shape)
        for name, shape in description.shapes().items()
    )
    refit, views = None, description.views.count
    if description.is_refitted:
        cases = tuple(Exemplars(rows, v) for v, rows in enumerate(known[-views:], 1))
        refit, known = Refit(cases, description.live_gaussians), known[:-views]
    return Bundle(
        description,
        read("network.onnx"),
        tuple(map(Gaussians.from_factors, means, factors)),
        read("card.md", _TEXT_BYTES).decode(),
        golden_outputs,
        tuple(known[:views]),
        known_live=tuple(known[views:]),
        refit=refit,
    )


def check_destination(output: Path, *sources: Path) -> None:
    """Check that writing a bundle to a path would destroy nothing but an older bundle.

    Args:
        output: Where the new bundle will go.
        *sources: The models that are being read, which must stay as they are.

    Raises:
        InputError: `output` is one of the sources, or exists and is not a bundle.
    """
    if not output.exists():
        return
    if any(source.exists() and output.samefile(source) for source in sources):
        raise InputError(f"{output} is the model that is being read. Choose another output.")
    try:
        with zipfile.ZipFile(output) as archive:
            archive.getinfo("bundle.json")
    except (OSError, *_DAMAGE):
        raise InputError(f"{output} exists and is not a bundle. Choose another output.") from None
