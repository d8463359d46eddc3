"""Export from end to end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from edgefas.backends.cpu import CpuLocator
from edgefas.bundle import STARTER, Bundle, check_destination
from edgefas.calibration.parity import FORMS, MOST_FACES, Comparison, Parity
from edgefas.data.faces import cut_faces
from edgefas.data.samples import spread_over
from edgefas.data.sources import load_samples
from edgefas.errors import InputError, needs_extra
from edgefas.evidence import Correction
from edgefas.files import StrPath, atomic_write
from edgefas.graphs.derive import derive
from edgefas.graphs.quantise import quantise
from edgefas.graphs.standalone import standalone
from edgefas.locator import Locator
from edgefas.networks import BACKBONE_OUTPUTS, Form
from edgefas.policy import MIN_FACE_SIZE

_FEWEST_FACES = 40


@dataclass(frozen=True)
class Export:
    bundle: Bundle
    parity: list[Parity]


def _is_checkpoint(model: Path) -> bool:
    return model.suffix == ".safetensors"


def _float_source(model: Path) -> tuple[Bundle, onnx.ModelProto]:
    """A checkpoint's Gaussians and thresholds are in the bundle that was written beside it."""
    if not _is_checkpoint(model):
        bundle = Bundle.load(model)
        return bundle, derive(bundle.network, "fp32")
    with needs_extra("train"):
        from edgefas.training.export import trace
        from edgefas.training.trainer import load_network
    network = load_network(model)
    return Bundle.load(model.with_suffix("")), trace(network, network.size, BACKBONE_OUTPUTS)


def export(
    data: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    model: StrPath | None = None,
    precision: str = "int8",
    locator: StrPath | None = None,
) -> Export:
    """Write a bundle with INT8 or FP32 weights, if all its forms pass the parity gate.

    `model` is a bundle or a checkpoint. `data` needs no labels: INT8 is calibrated on half its
    faces, and the gate judges the other half.
    """
    if precision not in FORMS:
        raise InputError(
            f"A bundle stores int8 or fp32, not {precision!r}. FP16 derives from either."
        )
    path = Path(model or STARTER)
    check_destination(Path(output), path.with_suffix("") if _is_checkpoint(path) else path)
    source, float_model = _float_source(path)
    views = source.description.views

    samples = load_samples(data, 32, "any")
    samples = spread_over([sample for sample in samples if sample.split != "test"], MOST_FACES)
    cuts = list(cut_faces(samples, views, CpuLocator(Locator.load(locator), MIN_FACE_SIZE)))
    if len(cuts) < _FEWEST_FACES:
        raise InputError(
            f"The data has {len(cuts)} faces, and an export needs {_FEWEST_FACES}. Add more."
        )

    reference = graph = float_model.SerializeToString()
    if precision == "int8":
        fitted = [cut.pixels for cut in cuts[::2]]
        # Ranges are averaged over batches, so each batch draws from the whole data.
        count = len(fitted) // 8
        graph = quantise(
            float_model, (np.concatenate(fitted[i::count]) for i in range(count))
        ).SerializeToString()
    draft = replace(source, network=graph).changed(
        precision=precision, corrections={precision: Correction.none(views.count)}
    )
    # A bundle's FP32 form is itself a step from the checkpoint that its thresholds belong to.
    base = None if _is_checkpoint(path) else source.description.corrections.get("fp32")
    comparison = Comparison(reference, draft, cuts, base)
    bundle = comparison.corrected()
    parity = comparison.gate(bundle)
    bundle.save(output)
    return Export(bundle, parity)


def write_onnx(bundle: Bundle, folder: StrPath) -> list[Path]:
    """A file for each form, and for each number of views."""
    forms: list[Form] = list(bundle.description.corrections)
    paths = []
    for form in [*forms, "int8-arm"] if "int8" in forms else forms:
        for views, name in enumerate(
            ("face", "face-and-context")[: bundle.description.views.count], 1
        ):
            paths.append(Path(folder, f"{name}.{form}.onnx"))
            with atomic_write(paths[-1]) as file:
                file.write(standalone(bundle, form, views))  # type: ignore[arg-type]
    return paths
