"""Each form of a bundle against its float checkpoint on the test frames, all on ONNX Runtime."""

from functools import partial
from pathlib import Path

import numpy as np
import typer
from sklearn.metrics import roc_auc_score

from benchmarks.race import race, report
from edgefas.backends.cpu import CpuLocator
from edgefas.backends.session import Session
from edgefas.bundle import Bundle
from edgefas.calibration.measurements import Measurements
from edgefas.data.faces import cut_faces
from edgefas.data.sources import load_samples
from edgefas.evidence import Correction
from edgefas.locator import Locator
from edgefas.networks import BACKBONE_OUTPUTS, Network
from edgefas.policy import MIN_FACE_SIZE
from edgefas.training.export import trace
from edgefas.training.trainer import load_network


def main(manifest: str, checkpoint: Path) -> None:
    bundle, network = Bundle.load(checkpoint.with_suffix("")), load_network(checkpoint)
    described, policy = bundle.description, bundle.policy()
    frames = [s for s in load_samples([manifest]) if s.split == "test" and not s.is_crop]
    cuts = list(cut_faces(frames, described.views, CpuLocator(Locator.load(), MIN_FACE_SIZE)))
    exact = Network(trace(network, network.size, BACKBONE_OUTPUTS).SerializeToString())
    forms = {"checkpoint": (Session(exact, "fp32"), Correction.none(described.views.count))}
    for form in ("int8", "int8-tensorrt", "fp16"):
        forms[form] = Session(Network(bundle.network), form), described.corrections[form]

    print("| Form | Verdicts as the checkpoint's | As `int8`'s | AUC | Rejected |")
    verdicts, rest = {}, {}
    for name, (session, correction) in forms.items():
        measured = Measurements.of(cuts, session)
        faces = [policy.judge(item) for item in measured.evidence(bundle, correction)]
        verdicts[name] = np.array([face.verdict.value for face in faces])
        auc = roc_auc_score(measured.live, [face.live_probability for face in faces])
        rest[name] = f"{100 * auc:.2f} | {np.mean(verdicts[name] == 'uncertain'):.1%}"
    for name, own in verdicts.items():
        same = (f"{np.mean(own == verdicts[other]):.1%}" for other in ("checkpoint", "int8"))
        print(f"| {name} | {' | '.join(same)} | {rest[name]} |")
    sessions = {"edgefas": forms["int8"][0], "checkpoint": forms["checkpoint"][0]}
    calls = {name: partial(session, cuts[0].pixels) for name, session in sessions.items()}
    report("The backbone on one face", race(calls, 1))


if __name__ == "__main__":
    typer.run(main)
