"""Draws the figures of the evaluation report, each as the bytes of a PNG file."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.manifold import TSNE

from edgefas.evaluation.confidence import Confidence
from edgefas.evaluation.metrics import ScoreColumns, rates, roc
from edgefas.pipeline.scores import FARTHEST
from edgefas.reports import new_axes, to_png

_MARKERS = "o^sDvPX*"


def roc_curves(groups: dict[str, ScoreColumns]) -> bytes:
    """Draw a ROC curve for each of the named `groups` that has both live faces and attacks."""
    axes = new_axes("Attacks passed, %", "Live faces passed, %")
    both = {name: s for name, s in groups.items() if s.live.any() and not s.live.all()}
    for index, scores in enumerate(both.values()):
        x, y = roc(scores.live, scores.margin)
        axes.plot(100 * x, 100 * y, linewidth=1 if index else 2.5)
    return to_png(axes, list(both))


def error_against_coverage(scores: ScoreColumns) -> bytes:
    """Draw the half total error rate (HTER) against the share of faces kept, by each confidence."""
    axes = new_axes("Faces kept, %", "HTER of those kept, %")
    shares, weights = np.linspace(0, 0.8, 33), np.ones(len(scores.margin))
    for confidence, style in zip(Confidence, ("-", "--", ":"), strict=True):
        found = (
            rates(scores, scores.kept(p, confidence), scores.margin >= 0, weights) for p in shares
        )
        axes.plot(100 - 100 * shares, [100 * r.get("hter", np.nan) for r in found], style)
    return to_png(axes, [confidence.value for confidence in Confidence])


def confidence_by_class(scores: ScoreColumns) -> bytes:
    """Draw a histogram of the confidence for each label in `scores`."""
    axes = new_axes("Confidence: minus the squared distance, per view", "Density")
    finite = scores.distance < FARTHEST
    labels = np.unique(scores.label[finite]).tolist()
    bins = np.histogram_bin_edges(-scores.distance[finite], 40)
    for label in labels:
        counts, _ = np.histogram(
            -scores.distance[finite & (scores.label == label)], bins, density=True
        )
        axes.stairs(counts, bins, linewidth=1.5)
    return to_png(axes, labels)


def embedding(features: NDArray[np.float32], labels: Sequence[str]) -> bytes:
    """Draw a t-SNE map of the (N, D) `features`, with a marker for each of their `labels`."""
    axes = new_axes("t-SNE of the face view's features", "")
    axes.set(xticks=[], yticks=[])
    names = sorted(set(labels)) if len(features) > 3 else []
    if names:
        points = TSNE(perplexity=min(30, (len(features) - 1) / 3), random_state=0).fit_transform(
            features
        )
        for index, name in enumerate(names):
            x, y = points[np.array(labels) == name].T
            axes.scatter(x, y, 9, marker=_MARKERS[index % len(_MARKERS)])
    return to_png(axes, names)
