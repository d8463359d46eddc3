"""Defines `edgefas evaluate`, which says who a model lets in, and measures its error rates."""

import shutil
import sys
import textwrap
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from edgefas import Detector, InputError
from edgefas._helpers.files import check_suffix
from edgefas.bundle import Bundle
from edgefas.data.samples import CALIBRATION_FRAMES, TRAINING_FRAMES
from edgefas.errors import needs_extra
from edgefas.evaluation.confidence import Confidence
from edgefas.pipeline.policy import MIN_FACE_SIZE

from . import options
from .output import print_json, print_table, printable

if TYPE_CHECKING:
    from edgefas.evaluation.metrics import Result
    from edgefas.evaluation.summary import Summary


def _print_paragraph(text: str) -> None:
    text = printable(text)
    if sys.stdout.isatty():
        text = textwrap.fill(text, shutil.get_terminal_size().columns, break_on_hyphens=False)
    print(text, flush=True)


def print_summary(summary: "Summary") -> None:
    """Print the two figures, then the tables, and last the advice.

    Args:
        summary: What an evaluation found.
    """
    from edgefas.evaluation.tables import FIGURES, footnote, summary_tables

    for title, count in zip(FIGURES, (summary.live, summary.attacks), strict=True):
        _print_paragraph(f"{title + ':':<19}{count}")
    _print_paragraph(footnote(summary))
    for table in summary_tables(summary).values():
        print()
        print_table(*table)
    for advice in summary.advice:
        print()
        _print_paragraph(str(advice))


def print_results(results: "list[Result]", json: bool, summary: "Summary | None" = None) -> None:
    """Print error rates, with a row for each source and operating point.

    The table shows them in percent, with a 95% interval for the half total error rate (HTER).

    Args:
        results: What an evaluation measured.
        json: Print JSON Lines in place of a table.
        summary: Goes into the JSON record for all sources at the point `policy`.
    """
    from edgefas.evaluation.columns import columns

    if json:
        for result in results:
            # Programs expect the same fields in every line, so the summary gets none of its own.
            is_main = (result.source, result.operating_point) == ("all", "policy")
            print_json(
                asdict(result) | ({"summary": asdict(summary)} if summary and is_main else {})
            )
        return
    titles, rows = columns(results), []
    for result in results:
        rates, hter = result.rates, result.rates.get("hter")
        cells = (f"{100 * rates[key].value:.1f}" if key in rates else "-" for key in titles)
        interval = f"{100 * hter.low:.1f}-{100 * hter.high:.1f}" if hter else "-"
        rows.append(
            [result.source, result.operating_point, *cells, interval, str(result.not_found)]
        )
    print_table(("Source", "Point", *titles.values(), "HTER 95%", "Not found"), rows)


def evaluate(
    data: Annotated[
        list[str],
        Argument(help="Footage, folders named by class, manifests, reviews or LAYOUT=FOLDER."),
    ],
    model: options.Model = None,
    split: Annotated[
        str | None,
        Option(help="train, val, test or all. By default test, or all if the data has no splits."),
    ] = None,
    sources: options.Sources = None,
    exclude: options.Exclude = None,
    camera: Annotated[
        str | None, Option(help="Of a review store, use only this camera's entries.")
    ] = None,
    confidence: Annotated[
        Confidence, Option(help="The score by which the least confident faces are rejected.")
    ] = Confidence.DISTANCE,
    face_width: Annotated[
        int | None, Option(min=8, max=1024, help="Resize each picture to this face width.")
    ] = None,
    report: options.Report = None,
    show_faces: Annotated[
        int, Option(min=0, help="Put the N most and least confident faces in the report.")
    ] = 0,
    rates: Annotated[
        bool, Option("--rates", help="Print APCER, BPCER, HTER and the like for each source.")
    ] = False,
    frames_per_video: Annotated[
        int | None,
        Option(
            min=1,
            max=10_000,
            help=f"Frames taken from each video. By default {CALIBRATION_FRAMES} from footage, "
            f"and {TRAINING_FRAMES} from a video in labelled data.",
        ),
    ] = None,
    backend: options.Backend = options.BackendName.AUTO,
    locator: options.LocatorName = None,
    min_face_size: options.MinFaceSize = MIN_FACE_SIZE,
    strictness: options.Strictness = options.StrictnessName.BALANCED,
    tta: options.Tta = False,
    json: options.Json = False,
) -> None:
    """Say how many live faces and attacks a model lets in, why, and what to change.

    Example: edgefas evaluate door.mp4 replay.mp4 --report report.html
    """
    with needs_extra("report"):
        from edgefas.evaluation import metrics
        from edgefas.evaluation.inputs import choose_samples
        from edgefas.evaluation.judging import judge_samples
        from edgefas.evaluation.report import write_report
        from edgefas.evaluation.summary import summarise
        from edgefas.fitting.lineage import added_attacks

    check_suffix(report, ".html")
    if show_faces and not report:
        raise InputError("--show-faces puts faces in the report. Add --report FILE.")
    bundle = Bundle.load(model)
    samples, footage = choose_samples(
        data, split, sources or (), exclude or (), frames_per_video, added_attacks(bundle), camera
    )
    detector = Detector(
        bundle,
        backend.value,
        locator=locator,
        min_face_size=min_face_size,
        tta=tta,
        strictness=strictness.value,
    )
    judged_samples = judge_samples(detector, samples, face_width, all_levels=True, footage=footage)
    summary = summarise(detector, judged_samples)
    results = metrics.evaluate(judged_samples, confidence, json or rates or report is not None)
    if json:
        print_results(results, json, summary)
    else:
        print_summary(summary)
        # Footage has frames with nobody in them, which the error rates count as rejected.
        if rates or (summary.live.faces and summary.attacks.faces and not footage):
            print()
            print_results([r for r in results if rates or r.source == "all"], json)
    if report:
        write_report(report, bundle, judged_samples, results, summary, show_faces)
