"""Export from end to end."""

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
from edgefas.exporting.standalone import standalone
from edgefas.fitting.lineage import check_export_destination
from edgefas.fitting.stages import cut_again, first_cuts
from edgefas.graphs.derive import derive
from edgefas.graphs.networks import BACKBONE_OUTPUTS, Variant
from edgefas.graphs.transformer import is_transformer
from edgefas.pipeline.scores import Correction

_MIN_FACES = 40
_FACES_PER_BATCH = 8
_STAGE_PREFIXES = ("", "second.")
_VIEW_NAMES = ("face", "face-and-context")


@dataclass(frozen=True)
class Export:
    """The bundle that was written, and how each form of each stage differs from float."""

    bundle: Bundle
    parity: list[Parity]


def _from_checkpoint(checkpoint: Path) -> tuple[Path, Bundle, list[onnx.ModelProto]]:
    """A checkpoint's Gaussians and thresholds are in the bundle that was written beside it."""
    with needs_extra("train"):
        from edgefas.training.checkpoint import checkpoint_of
        from edgefas.training.export import trace
        from edgefas.training.trainer import load_network
    load_network(checkpoint)  # so that a wrong file is named, and not the bundle beside it
    path = checkpoint.with_suffix("")
    if not path.exists() and checkpoint_of(path.with_suffix(""), 1) == checkpoint:
        path = path.with_suffix("")
    bundle = Bundle.load(path)
    networks = (load_network(checkpoint_of(path, stage)) for stage in range(len(bundle.stages)))
    return path, bundle, [trace(n, n.size, BACKBONE_OUTPUTS) for n in networks]


def _float_stage(
    stage: Bundle, model: onnx.ModelProto, cuts: list[FaceViews], precision: str, is_trained: bool
) -> FloatStage:
    described = stage.description
    # Ranges are averaged over batches, so each batch draws from the whole data.
    fitted = [cut.pixels for cut in cuts[::2]]
    count = len(fitted) // _FACES_PER_BATCH
    blank = {precision: Correction.none(described.views.count)}
    draft = replace(stage, second=None).changed(precision=precision, corrections=blank)
    # A transformer was quantised from its exact weights on varied pictures. Doing it again from
    # the rounded weights, on one site's pictures, could only add error.
    is_kept = not is_trained and described.precision == "int8" and is_transformer(model.graph)
    return FloatStage(
        model,
        (np.concatenate(fitted[start::count]) for start in range(count)),
        cuts,
        lambda graph: replace(draft, network=graph),
        # A bundle's FP32 form is itself a step from the checkpoint that its thresholds belong to.
        None if is_trained else described.corrections.get("fp32"),
        stage.network if is_kept else None,
    )


def export(
    data: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    model: StrPath | None = None,
    precision: str = "int8",
    locator: StrPath | None = None,
) -> Export:
    """Write a bundle with INT8 or FP32 weights, if all its forms pass the parity gate.

    Args:
        data: Pictures or videos, which need no labels. INT8 is calibrated on half their faces, and
            the gate judges the other half.
        output: The bundle to write.
        model: A bundle, or a checkpoint with its bundle beside it. By default the starter.
        precision: Of the stored weights, "int8" or "fp32".
        locator: As for a Detector.

    Returns:
        The bundle, and the gate's figures.

    Raises:
        InputError: There are too few faces, or `output` holds a model that would be lost.
        ModelError: The model cannot be read, or a form has drifted from the float network.
    """
    if precision not in ("int8", "fp32"):
        raise InputError(
            f"A bundle stores int8 or fp32, not {precision!r}. FP16 derives from either."
        )
    path, output = checked_path(model or STARTER, "model"), checked_path(output, "output")
    if is_trained := path.suffix == ".safetensors":
        path, source, networks = _from_checkpoint(path)
    else:
        source = Bundle.load(path)
        networks = [derive(stage.network, "fp32") for stage in source.stages]
    check_export_destination(output, path, source)

    samples = load_samples(data, 32, "any")
    samples = spread_over([sample for sample in samples if sample.split != "test"], MAX_FACES)
    cuts = [list(first_cuts(source, samples, locator))]
    if len(cuts[0]) < _MIN_FACES:
        raise InputError(
            f"The data has {len(cuts[0])} faces, and an export needs {_MIN_FACES}. Add more."
        )
    if source.second:
        cuts.append(list(cut_again(cuts[0], source.second.description.views)))

    parts = zip(source.stages, networks, cuts, strict=True)
    bundle, parity = build_bundle(
        [_float_stage(*part, precision, is_trained) for part in parts], precision
    )
    bundle.save(output)
    return Export(bundle, parity)


def write_onnx(bundle: Bundle, folder: StrPath) -> list[Path]:
    """Write a plain ONNX file for each stage, each of its forms, and each number of views.

    Args:
        bundle: The model.
        folder: Where the files go. The second stage's names start with "second.".

    Returns:
        Their paths.
    """
    paths = []
    for prefix, stage in zip(_STAGE_PREFIXES, bundle.stages, strict=False):
        variants: list[Variant] = list(stage.description.corrections)
        if "int8" in variants:
            variants.append("int8-arm")
        for variant in variants:
            for views, name in enumerate(_VIEW_NAMES[: stage.description.views.count], 1):
                paths.append(Path(folder, f"{prefix}{name}.{variant}.onnx"))
                with atomic_write(paths[-1]) as file:
                    file.write(standalone(stage, variant, views))
    return paths
