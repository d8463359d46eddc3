"""Implements `edgefas.export`, which turns a bundle or a checkpoint into a checked bundle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from edgefas._helpers.files import StrPath, atomic_write, checked_path
from edgefas.bundle import STARTER, Bundle
from edgefas.data.faces import FaceViews
from edgefas.data.samples import spread_over
from edgefas.data.sources import load_samples
from edgefas.errors import InputError, needs_extra
from edgefas.exporting.building import FloatStage, build_bundle
from edgefas.exporting.parity import MAX_FACES, Parity
from edgefas.exporting.standalone import VIEW_NAMES, standalone, variants_of
from edgefas.fitting.lineage import check_export_destination
from edgefas.fitting.stages import cut_again, first_cuts
from edgefas.graphs.derive import derive
from edgefas.graphs.networks import BACKBONE_OUTPUTS, StoredPrecision
from edgefas.graphs.transformer import is_transformer
from edgefas.pipeline.scores import Correction

_MIN_FACES = 40
_FACES_PER_BATCH = 8
_STAGE_PREFIXES = ("", "second.")


@dataclass(frozen=True)
class Export:
    """The result of `edgefas.export`.

    Attributes:
        bundle: The bundle that was written.
        parity: How each variant of each stage differs from its float network.

    Example:
        result = edgefas.export("footage/", "door.edgefas")
        print([row.variant for row in result.parity], result.bundle.description.precision)
    """

    bundle: Bundle
    parity: list[Parity]


def _from_checkpoint(checkpoint: Path) -> tuple[Path, Bundle, list[onnx.ModelProto]]:
    """Return the path of the bundle beside a checkpoint, that bundle, and each stage's network.

    A checkpoint holds only weights, so the Gaussians and thresholds come from the bundle.
    """
    with needs_extra("train"):
        from edgefas.training.checkpoint import checkpoint_of
        from edgefas.training.export import trace
        from edgefas.training.trainer import load_network
    # If the file is no checkpoint, the error must name it, and not the bundle beside it.
    load_network(checkpoint)
    path = checkpoint.with_suffix("")
    if not path.exists() and checkpoint_of(path.with_suffix(""), 1) == checkpoint:
        path = path.with_suffix("")
    bundle = Bundle.load(path)
    networks = (load_network(checkpoint_of(path, stage)) for stage in range(len(bundle.stages)))
    return path, bundle, [trace(n, n.size, BACKBONE_OUTPUTS) for n in networks]


def _float_stage(
    stage: Bundle,
    model: onnx.ModelProto,
    face_views: list[FaceViews],
    precision: StoredPrecision,
    is_checkpoint: bool,
) -> FloatStage:
    described = stage.description
    # Ranges are averaged over batches, so each batch draws from the whole data.
    fitted = [face.pixels for face in face_views[::2]]
    count = len(fitted) // _FACES_PER_BATCH
    blank = {precision: Correction.none(described.views.count)}
    draft = replace(stage, second=None).changed(precision=precision, corrections=blank)
    # A transformer was quantised from its exact weights on varied pictures. Doing it again from
    # the rounded weights, on one site's pictures, could only add error.
    is_kept = not is_checkpoint and described.precision == "int8" and is_transformer(model.graph)
    return FloatStage(
        model,
        (np.concatenate(fitted[start::count]) for start in range(count)),
        face_views,
        lambda graph: replace(draft, network=graph),
        # A bundle's FP32 variant has rounded weights, so it needs its own correction to match the
        # checkpoint on which the thresholds were set.
        None if is_checkpoint else described.corrections.get("fp32"),
        stage.network if is_kept else None,
    )


def export(
    data: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    model: StrPath | None = None,
    precision: StoredPrecision = "int8",
    locator: StrPath | None = None,
) -> Export:
    """Write a bundle with INT8 or FP32 weights, if all its variants pass the parity gate.

    Args:
        data: Pictures or videos, which need no labels. INT8 is calibrated on half their faces, and
            the gate judges the other half.
        output: The bundle to write.
        model: A bundle, or a checkpoint with its bundle beside it. The default is the starter.
        precision: The precision of the stored weights, "int8" or "fp32".
        locator: The face locator, as for a `Detector`.

    Returns:
        The bundle, and the gate's figures.

    Raises:
        InputError: There are too few usable faces, `precision` is unknown, or `output` holds a
            model that would be lost.
        ModelError: The model cannot be read, or a variant has drifted from the float network.

    Example:
        result = edgefas.export("footage/", "door.edgefas")
        detector = edgefas.Detector(result.bundle)
    """
    if precision not in ("int8", "fp32"):
        raise InputError(
            f"A bundle stores int8 or fp32, not {precision!r}. FP16 derives from either."
        )
    path, output = checked_path(model or STARTER, "model"), checked_path(output, "output")
    if is_checkpoint := path.suffix == ".safetensors":
        path, source, networks = _from_checkpoint(path)
    else:
        source = Bundle.load(path)
        networks = [derive(stage.network, "fp32") for stage in source.stages]
    check_export_destination(output, path, source)

    samples = load_samples(data, 32, "any")
    samples = spread_over([sample for sample in samples if sample.split != "test"], MAX_FACES)
    face_views = [list(first_cuts(source, samples, locator))]
    if len(face_views[0]) < _MIN_FACES:
        raise InputError(
            f"The data has {len(face_views[0])} faces, and an export needs {_MIN_FACES}. Add more."
        )
    if source.second:
        face_views.append(list(cut_again(face_views[0], source.second.description.views)))

    parts = zip(source.stages, networks, face_views, strict=True)
    bundle, parity = build_bundle(
        [_float_stage(*part, precision, is_checkpoint) for part in parts], precision
    )
    bundle.save(output)
    return Export(bundle, parity)


def write_onnx(bundle: Bundle, folder: StrPath) -> list[Path]:
    """Write a plain ONNX file for each stage, each of its variants, and each number of views.

    Args:
        bundle: The model.
        folder: Where the files go. The second stage's names start with "second.".

    Returns:
        The paths of the files.
    """
    paths = []
    for prefix, stage in zip(_STAGE_PREFIXES, bundle.stages, strict=False):
        for variant in variants_of(stage):
            for views, name in enumerate(VIEW_NAMES[: stage.description.views.count], 1):
                paths.append(Path(folder, f"{prefix}{name}.{variant}.onnx"))
                with atomic_write(paths[-1]) as file:
                    file.write(standalone(stage, variant, views))
    return paths
