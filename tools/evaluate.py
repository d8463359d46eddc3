"""Defines `edgefas evaluate`, which measures a model's error rates on labelled data."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Option

from edgefas import Detector, InputError
from edgefas._helpers.files import check_suffix
from edgefas.data.samples import TRAINING_FRAMES, split_named
from edgefas.errors import needs_extra
from edgefas.evaluation.confidence import Confidence
from edgefas.pipeline.policy import MIN_FACE_SIZE

from . import options
from .output import print_json, print_table

if TYPE_CHECKING:
    from edgefas.evaluation.metrics import Result


def print_results(results: "list[Result]", json: bool) -> None:
    """Print error rates, with a row for each source and operating point.

    The table shows them in percent, with a 95% interval for the half total error rate (HTER).

    Args:
        results: What an evaluation measured.
        json: Print JSON Lines in place of a table.
    """
    from edgefas.evaluation.columns import columns

    if json:
        for result in results:
            print_json(asdict(result))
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
    data: options.Data,
    model: options.Model = None,
    split: Annotated[
        str | None,
        Option(help="train, val, test or all. By default test, or all if the data has no splits."),
    ] = None,
    sources: options.Sources = None,
    exclude: options.Exclude = None,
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
    frames_per_video: options.FramesPerVideo = TRAINING_FRAMES,
    backend: options.Backend = options.BackendName.AUTO,
    locator: options.LocatorName = None,
    min_face_size: options.MinFaceSize = MIN_FACE_SIZE,
    strictness: options.Strictness = options.StrictnessName.BALANCED,
    tta: options.Tta = False,
    json: options.Json = False,
) -> None:
    """Measure a model's error rates, in percent, on labelled data.

    Example: edgefas evaluate manifest.csv --report report.html
    """
    with needs_extra("report"):
        from edgefas.data.sources import load_samples, select
        from edgefas.evaluation import metrics
        from edgefas.evaluation.judging import judge_samples
        from edgefas.evaluation.report import write_report

    check_suffix(report, ".html")
    if show_faces and not report:
        raise InputError("--show-faces puts faces in the report. Add --report FILE.")
    samples = select(load_samples(data, frames_per_video), sources or (), exclude or ())
    split = split or ("test" if any(sample.split for sample in samples) else "all")
    chosen = [s for s in samples if split == "all" or s.split == (split_named(split) or split)]
    if not chosen:
        raise InputError(f"The data has nothing in the split {split!r}. Choose another --split.")
    detector = Detector(
        model,
        backend.value,
        locator=locator,
        min_face_size=min_face_size,
        tta=tta,
        strictness=strictness.value,
    )
    judged_samples = judge_samples(detector, chosen, face_width)
    results = metrics.evaluate(judged_samples, confidence)
    print_results(results, json)
    if report:
        write_report(report, detector.bundle, judged_samples, results, show_faces)
