"""Defines `edgefas export`, which quantises a model, writes ONNX and builds engines."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal, cast

from typer import Argument, Option

from edgefas import Detector, InputError
from edgefas.bundle import Bundle
from edgefas.graphs.networks import Variant
from edgefas.pipeline.locator import Locator
from edgefas.pipeline.policy import MIN_FACE_SIZE

from . import options
from .output import print_json, print_table

log = logging.getLogger(__name__)


def export(
    data: Annotated[
        list[str] | None, Argument(help="Your pictures, videos or manifests. No labels are needed.")
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="The bundle to write.")] = None,
    model: Annotated[
        Path | None, Option(help="A bundle, or a .safetensors checkpoint. By default the starter.")
    ] = None,
    precision: Annotated[str, Option(help="The stored weights' precision: int8 or fp32.")] = "int8",
    onnx: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write plain ONNX here, in every precision variant."),
    ] = None,
    kit: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="Write the whole pipeline here as ONNX, for use without edgefas."
        ),
    ] = None,
    variant: Annotated[
        str | None,
        Option(
            help="The kit's precision: int8, int8-arm, int8-tensorrt, fp16 or fp32. "
            "By default that of the stored weights."
        ),
    ] = None,
    engines: Annotated[
        bool, Option("--engines", help="Build and check this GPU's engines now.")
    ] = False,
    locator: options.LocatorName = None,
    min_face_size: Annotated[
        float, Option(help="The smallest face size for --kit and --engines, in pixels.")
    ] = MIN_FACE_SIZE,
    strictness: options.Strictness = options.StrictnessName.BALANCED,
    json: options.Json = False,
) -> None:
    """Quantise a model on your own pictures, write it as ONNX, or build engines ahead of time.

    Example: edgefas export footage/ -o door.edgefas --kit kit/
    """
    from edgefas import exporter
    from edgefas.exporting.kit.writing import Kit

    if bool(data) != bool(output) or not (output or onnx or kit or engines):
        raise InputError(
            "Give pictures together with --output; or give --kit, --onnx or --engines."
        )
    if not kit and (variant or strictness is not options.StrictnessName.BALANCED):
        raise InputError("--variant and --strictness apply only to a kit. Give --kit too.")
    if data and output:
        # `export` refuses any other text, with the same message as in Python.
        weights = cast(Literal["int8", "fp32"], precision.lower())
        result = exporter.export(data, output, model=model, precision=weights, locator=locator)
        bundle = result.bundle
        log.info("Wrote %s.", output)
        if json:
            for parity in result.parity:
                # Scripts for version 0.1.0 read the variant as `form`.
                print_json(asdict(parity) | {"form": parity.variant})
        else:
            rows = (
                (
                    str(p.stage + 1),
                    p.variant,
                    str(p.faces),
                    f"{p.same_verdict:.1%}",
                    f"{p.probability_error:.4f}",
                    f"{p.distance_error:.1%}",
                    f"{p.rejected_change:+.1%}",
                )
                for p in result.parity
            )
            print_table(
                (
                    "Stage",
                    "Variant",
                    "Faces",
                    "Same verdict",
                    "Probability error",
                    "Distance error",
                    "Rejected",
                ),
                rows,
            )
    else:
        bundle = Bundle.load(model)
    for path in exporter.write_onnx(bundle, onnx) if onnx else ():
        log.info("Wrote %s.", path)
        if json:
            print_json({"onnx": str(path)})
    if kit:
        # `Kit` refuses a variant that the model lacks.
        chosen = cast(Variant | None, variant and variant.lower())
        for path in Kit(
            bundle, Locator.load(locator), chosen, min_face_size, strictness.value
        ).write(kit):
            log.info("Wrote %s.", path)
            if json:
                print_json({"kit": str(path)})
    if engines:
        from edgefas.backends.tensorrt.shapes import frames_up_to_4k

        detector = Detector(bundle, "tensorrt", locator=locator, min_face_size=min_face_size)
        for size in frames_up_to_4k(min_face_size):
            detector.runner.prepare(*size)
        log.info("The engines are ready, in %s.", detector.precision)
        if json:
            print_json({"engines": detector.precision, "device": detector.runner.device})
