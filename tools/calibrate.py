"""Defines `edgefas calibrate`, which fits a model to one camera or site."""

import logging
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from edgefas._helpers.files import check_suffix
from edgefas.data.samples import CALIBRATION_FRAMES
from edgefas.errors import InputError, needs_extra

from . import options
from .output import print_json, print_table

if TYPE_CHECKING:
    from edgefas.calibration.checks import Check

log = logging.getLogger(__name__)


def _records(checks: list["Check"]) -> list[dict[str, Any]]:
    return [asdict(check) | {"is_worse": check.is_worse} for check in checks]


def _print_checks(checks: list["Check"]) -> None:
    rows = [
        (c.name, f"{c.faces:,}", *(f"{n:,} ({n / c.faces:.1%})" for n in (c.before, c.after)))
        for c in checks
    ]
    print_table(("Let in", "Faces", "Before", "After"), rows)


def calibrate(
    data: Annotated[
        list[str] | None,
        Argument(help="Live footage, folders named by class, manifests or reviews."),
    ] = None,
    *,
    output: options.Output,
    model: options.Model = None,
    reject_rate: Annotated[
        float | None,
        Option(help="The share of live faces that may be unfamiliar. By default, 0.05 or fewer."),
    ] = None,
    quantile: Annotated[
        float | None, Option(help="Instead, the share of unlabelled footage to call unfamiliar.")
    ] = None,
    min_confidence: Annotated[
        float | None, Option(help="Instead, a constant confidence threshold.")
    ] = None,
    apcer: Annotated[
        float | None,
        Option(
            help="The attack presentation classification error rate to aim for: the share of "
            "attacks that may pass. Needs attacks in the data."
        ),
    ] = None,
    adapt: Annotated[bool, Option("--adapt", help="Move the Gaussians towards the site.")] = False,
    add_attack: Annotated[
        list[str] | None,
        Option(metavar="LABEL", help="Give this label a Gaussian. Can be repeated."),
    ] = None,
    confirm_live: Annotated[
        bool, Option("--confirm-live", help="Take footage as live though it scores as an attack.")
    ] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the output's bundle, and do not build on it.")
    ] = False,
    camera: Annotated[
        str | None, Option(metavar="NAME", help="Use only this camera's review entries.")
    ] = None,
    restore: Annotated[
        bool, Option("--restore", help="Bring back the bundle that was replaced. Takes no data.")
    ] = False,
    report: options.Report = None,
    frames_per_video: options.FramesPerVideo = CALIBRATION_FRAMES,
    locator: options.LocatorName = None,
    json: options.Json = False,
) -> None:
    """Fit a model to a camera. If the output exists, build on it.

    Example: edgefas calibrate footage/ -o door.edgefas
    """
    from edgefas.calibration import previous, site
    from edgefas.calibration.checks import WorseResultError

    if restore == bool(data):
        raise InputError("Give either the data to calibrate on, or --restore.")
    if not data:
        previous.restore(output)
        log.info("Restored %s. The same command brings the other bundle back.", output)
        if json:
            print_json({"bundle": str(output), "previous": str(previous.previous_path(output))})
        return
    check_suffix(report, ".html")
    if report == output:
        raise InputError("The report would overwrite the bundle. Choose another name.")
    if report:
        with needs_extra("report"):
            from edgefas.calibration.report import write_report
    try:
        result = site.calibrate(
            data,
            output,
            model=model,
            locator=locator,
            frames_per_video=frames_per_video,
            camera=camera,
            overwrite=overwrite,
            confirm_live=confirm_live,
            reject_rate=reject_rate,
            quantile=quantile,
            min_confidence=min_confidence,
            apcer=apcer,
            adapt=adapt,
            add_attacks=add_attack or (),
        )
    except WorseResultError as error:
        if json:
            print_json({"bundle": None, "checks": _records(error.checks)})
        else:
            _print_checks(error.checks)
        raise
    for note in result.notes:
        log.info("%s", note)
    if result.shift is not None:
        log.info(
            "The site lies %.2f times as far from the Gaussians as the model's own data.",
            result.shift,
        )
    log.info("Wrote %s.", output)
    if result.previous:
        log.info("The replaced bundle is kept as %s. --restore brings it back.", result.previous)
    pairs = zip(result.before, result.after, strict=True)
    rows = [
        (when, outcome)
        for pair in pairs
        for when, outcome in zip(("before", "after"), pair, strict=True)
    ]
    if json:
        held_back = [
            {"bundle": when, "label": o.label, "faces": o.faces, **o.shares} for when, o in rows
        ]
        print_json(
            {
                "bundle": str(output),
                "notes": result.notes,
                "shift": result.shift,
                "held_back": held_back,
                "checks": _records(result.checks),
                "previous": result.previous and str(result.previous),
            }
        )
    else:
        _print_checks(result.checks)
        titles = (
            "Held back",
            "Bundle",
            "Faces",
            "Live",
            "Spoof",
            "Unfamiliar",
            "Otherwise uncertain",
        )
        print_table(
            titles,
            [
                (o.label, when, str(o.faces), *(f"{s:.1%}" for s in o.shares.values()))
                for when, o in rows
            ],
        )
    if report:
        write_report(report, result)
