"""Tells live faces from presentation attacks on edge devices, and says when it does not know.

Example:
    for face in edgefas.Detector().predict("photo.jpg"):
        print(face.verdict, face.reason, face.box)
"""

import importlib
import pkgutil
from contextlib import nullcontext
from typing import TYPE_CHECKING

# In a checkout this folder hides the installed package, so look there for the compiled modules.
__path__ = pkgutil.extend_path(__path__, __name__)

# ruff: noqa: E402 (Telemetry must be off before any dependency is imported.)
from edgefas._helpers.telemetry import turn_off_telemetry
from edgefas.errors.redaction import redact_logs

turn_off_telemetry()
redact_logs()

from edgefas.detector import Detector
from edgefas.errors import BackendError, Error, InputError, MachineError, ModelError, needs_extra
from edgefas.gaussians import Gaussians
from edgefas.gpu.arrays import pinned_empty
from edgefas.results import Face, FaceQuality, Hint, Prediction, Reason, Verdict

__version__ = "0.2.0"
__all__ = [
    "BackendError",
    "Detector",
    "Error",
    "Face",
    "FaceQuality",
    "Gaussians",
    "Hint",
    "InputError",
    "MachineError",
    "ModelError",
    "Prediction",
    "Reason",
    "Verdict",
    "pinned_empty",
]

# These need OpenCV or an extra, so they load on first use. Type checkers see plain imports.
if TYPE_CHECKING:
    from edgefas.alignment import align_face as align_face
    from edgefas.calibration.checks import WorseResultError as WorseResultError
    from edgefas.calibration.previous import restore as restore
    from edgefas.calibration.site import calibrate as calibrate
    from edgefas.exporter import export as export
    from edgefas.tracker import Track as Track
    from edgefas.tracker import Tracker as Tracker
    from edgefas.verification import Decision as Decision
    from edgefas.verification import verify as verify
    from edgefas.video.stream import Stream as Stream
else:
    _LAZY = {
        "Decision": "verification",
        "Stream": "video.stream",
        "Track": "tracker",
        "Tracker": "tracker",
        "WorseResultError": "calibration.checks",
        "align_face": "alignment",
        "calibrate": "calibration.site",
        "export": "exporter",
        "restore": "calibration.previous",
        "verify": "verification",
    }

    def __dir__() -> list[str]:
        return [*globals(), *_LAZY]

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'edgefas' has no attribute {name!r}")
        with needs_extra("stream") if name == "Stream" else nullcontext():
            return getattr(importlib.import_module(f"edgefas.{_LAZY[name]}"), name)
