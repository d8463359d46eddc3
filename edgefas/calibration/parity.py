"""The parity gate: every form of a network against the float one that it came from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgefas.backends.session import Session
from edgefas.bundle import Bundle
from edgefas.calibration.measurements import Measurements
from edgefas.data.faces import Cut
from edgefas.errors import InputError, ModelError
from edgefas.evidence import Correction
from edgefas.networks import Form, Network
from edgefas.policy import capture_fault
from edgefas.probes import probe_error, probe_outputs, probe_views

FORMS: dict[str, tuple[Form, ...]] = {
    "int8": ("int8", "int8-tensorrt", "fp16", "fp32"),
    "fp32": ("fp16", "fp32"),
}
"""By stored precision. `int8-arm` gives the very numbers of `int8`."""
MOST_FACES = 800
"""Their views are held in memory while the forms are compared."""
_MOST_SHARE = 0.02
_MOST_PROBABILITY = 0.03
_MOST_DISTANCE = 0.15


@dataclass(frozen=True)
class Parity:
    form: Form
    faces: int
    same_verdict: float
    probability_error: float
    """The mean, absolute."""
    distance_error: float
    """The median, relative."""
    rejected_change: float
    """In the share of faces that are uncertain."""

    def faults(self) -> list[str]:
        # On few faces, chance alone carries some across a threshold. One lies right on it, since
        # training sets it at a face's own score.
        share = max(_MOST_SHARE + 2 * math.sqrt(_MOST_SHARE / self.faces), 1.001 / self.faces)
        checks = (
            (1 - self.same_verdict, share, "of its verdicts differ"),
            (abs(self.rejected_change), share, "more or fewer faces are rejected"),
            (self.probability_error, _MOST_PROBABILITY, "is the mean error of its probability"),
            (self.distance_error, _MOST_DISTANCE, "is the median error of its distance"),
        )
        return [
            f"{value:.1%} {what} (at most {most:.1%})"
            for value, most, what in checks
            if not value <= most
        ]


class Comparison:
    """Corrections are fitted on every other face, and the gate judges the rest."""

    def __init__(
        self, reference: bytes, draft: Bundle, cuts: Sequence[Cut], base: Correction | None = None
    ) -> None:
        described = draft.description
        probes = probe_views(described.views.size)

        def run(graph: bytes, form: Form) -> tuple[Measurements, NDArray[np.float32]]:
            session = Session(Network(graph), form)
            return Measurements.of(cuts, session), probe_outputs(*session(probes))

        self._draft, self._base = draft, base or Correction.none(described.views.count)
        self._float, self._probes = run(reference, "fp32")
        self._forms = {form: run(draft.network, form) for form in FORMS[described.precision]}

    def _correction(self, form: Form) -> Correction:
        measured, outputs = self._forms[form]
        ours, theirs = measured[::2], self._float[::2]
        shifts = theirs.heads[..., 0] - ours.heads[..., 0]
        ratios = theirs.distances(self._draft).min(2) / ours.distances(self._draft).min(2).clip(
            1e-9
        )
        error = probe_error(outputs, self._probes)
        if not np.isfinite([shifts.sum(), ratios.sum(), error]).all():
            raise ModelError(f"Refused: in {form} the network gives NaN or infinity.")
        return Correction(
            logit_shift=(np.median(shifts, 0) + self._base.logit_shift).tolist(),
            # Held near 1: a correction is for rounding noise, and must not hide a broken form.
            distance_scale=(
                np.median(ratios, 0).clip(0.7, 1.4) * self._base.distance_scale
            ).tolist(),
            # A device rounds otherwise than ONNX Runtime, but by about as much.
            probe_tolerance=min(1.6 * error + 0.03, 0.8),
        )

    def corrected(self) -> Bundle:
        """The draft, with each form's correction and the float network's reference outputs."""
        corrections = {form: self._correction(form) for form in self._forms}
        return replace(self._draft.changed(corrections=corrections), probe_outputs=self._probes)

    def gate(self, bundle: Bundle) -> list[Parity]:
        """Raises if any form has drifted."""
        policy = bundle.policy()
        # A face that a quality gate stops is uncertain in every form, and so shows nothing.
        judged = [
            capture_fault(item, policy.gates, policy.min_face_size) is None
            for item in self._float[1::2].evidence(bundle)
        ]
        if 2 * sum(judged) < len(judged) or not any(judged):
            raise InputError(
                "Most of the faces are too small, dark, grey or blurred to be judged, so the "
                "forms cannot be compared. Give better pictures."
            )

        def columns(measured: Measurements, correction: Correction) -> list[NDArray[Any]]:
            faces = map(policy.judge, measured[1::2][judged].evidence(bundle, correction))
            rows = ((f.verdict.value, f.live_probability, -f.confidence) for f in faces)
            return [np.array(column) for column in zip(*rows, strict=True)]

        verdicts, probabilities, distances = columns(self._float, self._base)
        results = []
        for form, (measured, _) in self._forms.items():
            ours = columns(measured, bundle.description.corrections[form])
            parity = Parity(
                form,
                len(verdicts),
                float(np.mean(ours[0] == verdicts)),
                float(np.mean(np.abs(ours[1] - probabilities))),
                float(np.median(np.abs(ours[2] - distances) / distances.clip(1e-9))),
                float(np.mean(ours[0] == "uncertain") - np.mean(verdicts == "uncertain")),
            )
            if faults := parity.faults():
                raise ModelError(
                    f"Refused: the {form} form has drifted from FP32: {'; '.join(faults)}. "
                    "Calibrate it on more varied pictures, or keep the precision at fp32."
                )
            results.append(parity)
        return results
