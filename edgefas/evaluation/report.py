"""One self-contained HTML page for an evaluation."""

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
from edgefas.evaluation.metrics import Result, Scores
from edgefas.evaluation.trials import Trial, rescaled
from edgefas.frames import as_frame
from edgefas.networks import Network
from edgefas.reports import write_page

_MOST_EMBEDDED = 1500


def _face_view(trial: Trial, bundle: Bundle) -> NDArray[np.uint8]:
    assert trial.evidence is not None
    frame = as_frame(rescaled(read_sample(trial.sample), trial.scale))
    return bundle.description.views.cut(frame, np.array([trial.evidence.face], np.float32))[0][0]


def _embedding(found: Sequence[Trial], bundle: Bundle) -> bytes:
    chosen = found[:: len(found) // _MOST_EMBEDDED + 1]
    session = Session(Network(bundle.network), bundle.description.precision)
    features = np.array([session(_face_view(trial, bundle))[0][0] for trial in chosen])
    return plots.embedding(features, [trial.sample.label for trial in chosen])


def write_report(
    path: Path, bundle: Bundle, trials: Sequence[Trial], results: list[Result], faces: int = 0
) -> None:
    """It shows no face, unless `faces` asks for so many of the most and of the least confident."""
    scores = Scores.of(trials)
    sources = dict.fromkeys(result.source for result in results[1:] if result.source != "all")
    groups = {s: Scores.of([t for t in trials if t.sample.source == s]) for s in sources}
    found = [
        trials[i] for i in scores.distance.argsort() if (e := trials[i].evidence) and e.is_finite
    ]
    figures = {
        "ROC": plots.roc_curves({"all": scores} | groups),
        "Error against coverage": plots.error_against_coverage(scores),
        "Confidence by class": plots.confidence_by_class(scores),
        "Features": _embedding(found, bundle),
    }
    galleries = {
        title: [
            (t, cv2.imencode(".png", _face_view(t, bundle)[0])[1].tobytes()) for t in ranked[:faces]
        ]
        for title, ranked in (("Most confident", found), ("Least confident", found[::-1]))
        if faces
    }
    write_page(
        path,
        "evaluation.html",
        model=bundle.description,
        results=results,
        columns=columns(results),
        figures=figures,
        galleries=galleries,
    )
