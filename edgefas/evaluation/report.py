"""Writes an evaluation's report as one self-contained HTML page."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from edgefas.backends.session import Session
from edgefas.bundle import Bundle
from edgefas.data.media import read_sample
from edgefas.evaluation import plots
from edgefas.evaluation.columns import columns
from edgefas.evaluation.judging import JudgedSample, rescaled
from edgefas.evaluation.metrics import Result, ScoreColumns
from edgefas.evaluation.summary import Summary
from edgefas.evaluation.tables import footnote, summary_tables
from edgefas.graphs.networks import Network
from edgefas.pipeline.frames import as_frame
from edgefas.reports import write_page

_MAX_EMBEDDED = 1500


def _face_view(judged: JudgedSample, bundle: Bundle) -> NDArray[np.uint8]:
    assert judged.scores is not None
    frame = as_frame(rescaled(read_sample(judged.sample), judged.scale))
    return bundle.description.views.cut(frame, np.array([judged.scores.face], np.float32))[0][0]


def _embedding(found: Sequence[JudgedSample], bundle: Bundle) -> bytes:
    chosen = found[:: len(found) // _MAX_EMBEDDED + 1]
    session = Session(Network(bundle.network), bundle.description.precision)
    features = np.array([session(_face_view(judged, bundle))[0][0] for judged in chosen])
    return plots.embedding(features, [judged.sample.label for judged in chosen])


def write_report(
    path: Path,
    bundle: Bundle,
    judged_samples: Sequence[JudgedSample],
    results: list[Result],
    summary: Summary,
    faces: int = 0,
) -> None:
    """Write the tables and figures of an evaluation.

    Args:
        path: The HTML file to write.
        bundle: The model that was evaluated.
        judged_samples: The result of `judge_samples`.
        results: The result of `evaluate`.
        summary: The result of `summarise`.
        faces: How many of the most and of the least confident faces to show. By default the page
            shows no face.

    Raises:
        InputError: The path cannot be written.
        MachineError: The disk is full, read-only or failing.
    """
    scores = ScoreColumns.of(judged_samples)
    sources = dict.fromkeys(result.source for result in results[1:] if result.source != "all")
    groups = {
        s: ScoreColumns.of([j for j in judged_samples if j.sample.source == s]) for s in sources
    }
    found = [
        judged_samples[i]
        for i in scores.distance.argsort()
        if (item := judged_samples[i].scores) and item.is_finite
    ]
    figures = {
        "ROC": plots.roc_curves({"all": scores} | groups),
        "Error against coverage": plots.error_against_coverage(scores),
    }
    if scores.live.all() or not scores.live.any():  # Those two need both classes.
        figures = {}
    if found:
        figures["Confidence by class"] = plots.confidence_by_class(scores)
        figures["Features"] = _embedding(found, bundle)
    galleries = {
        title: [
            (judged, cv2.imencode(".png", _face_view(judged, bundle)[0])[1].tobytes())
            for judged in ranked[:faces]
        ]
        for title, ranked in (("Most confident", found), ("Least confident", found[::-1]))
        if faces
    }
    write_page(
        path,
        "evaluation.html",
        model=bundle.description,
        summary=summary,
        footnote=footnote(summary),
        tables=summary_tables(summary),
        results=results,
        columns=columns(results),
        figures=figures,
        galleries=galleries,
    )
