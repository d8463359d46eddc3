"""Compares each variant of a bundle with its float checkpoints on the test frames.

Every variant runs on ONNX Runtime.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import typer
from sklearn.metrics import roc_auc_score

from benchmarks.race import race, report
from edgefas.backends.session import Session
from edgefas.bundle import Bundle
from edgefas.data.faces import FaceViews
from edgefas.data.sources import load_samples
from edgefas.fitting.features import FeatureTable
from edgefas.fitting.stages import cut_again, first_cuts
from edgefas.graphs.networks import BACKBONE_OUTPUTS, Network, Variant
from edgefas.pipeline.scores import Correction
from edgefas.training.checkpoint import checkpoint_of
from edgefas.training.export import trace
from edgefas.training.trainer import load_network

_VARIANTS: tuple[Variant, ...] = ("int8", "int8-tensorrt", "fp16")
Run = tuple[Bundle, FeatureTable]


def _runs(stage: Bundle, checkpoint: Path, face_views: list[FaceViews]) -> dict[str, Run]:
    """Run the checkpoint and each variant on the faces, and time INT8 against the checkpoint.

    Each result's stage holds that variant's correction in place of the stored precision's.
    """
    network, described = load_network(checkpoint), stage.description
    exact = Network(trace(network, network.size, BACKBONE_OUTPUTS).SerializeToString())
    variants = {"checkpoint": (Session(exact, "fp32"), Correction.none(described.views.count))}
    for variant in (variant for variant in _VARIANTS if variant in described.corrections):
        variants[variant] = Session(Network(stage.network), variant), described.corrections[variant]
    sessions = {"edgefas": variants["int8"][0], "checkpoint": variants["checkpoint"][0]}
    calls = {name: partial(session, face_views[0].pixels) for name, session in sessions.items()}
    report(f"{checkpoint.name} on one face", race(calls, 1))
    return {
        name: (
            stage.changed(corrections={described.precision: correction}),
            FeatureTable.of(face_views, session),
        )
        for name, (session, correction) in variants.items()
    }


def main(manifests: list[str], model: Path) -> None:
    """Compare MODEL, an INT8 bundle, with the checkpoints that its training left beside it."""
    bundle = Bundle.load(model)
    frames = [s for s in load_samples(manifests) if s.split == "test" and not s.is_crop]
    face_views = list(first_cuts(bundle, frames))
    runs = _runs(bundle, checkpoint_of(model), face_views)
    if bundle.second:
        face_views = list(cut_again(face_views, bundle.second.description.views))
        second_runs = _runs(bundle.second, checkpoint_of(model, 1), face_views)
        for name, (first, table) in runs.items():
            # On TensorRT, a second stage with no INT8 variant runs in FP16.
            second, second_table = second_runs.get(name, second_runs["fp16"])
            runs[name] = replace(first, second=second), replace(table, second=second_table)

    print(f"{len(face_views)} frames")
    print("| Variant | Verdicts as the checkpoint's | As `int8`'s | AUC | Uncertain |")
    verdicts, rest = {}, {}
    for name, (corrected, table) in runs.items():
        faces = table.judge(corrected)
        verdicts[name] = np.array([face.verdict.value for face in faces])
        auc = roc_auc_score(table.live, [face.live_probability for face in faces])
        rest[name] = f"{100 * auc:.2f} | {np.mean(verdicts[name] == 'uncertain'):.1%}"
    for name, own in verdicts.items():
        same = (f"{np.mean(own == verdicts[other]):.1%}" for other in ("checkpoint", "int8"))
        print(f"| {name} | {' | '.join(same)} | {rest[name]} |")


if __name__ == "__main__":
    typer.run(main)
