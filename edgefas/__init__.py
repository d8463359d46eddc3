"""Face anti-spoofing for the edge that says when it does not know."""

import pkgutil

# Run from a checkout, this folder hides the installed one, which has the compiled modules.
__path__ = pkgutil.extend_path(__path__, __name__)

from edgefas.detector import Detector
from edgefas.errors import BackendError, Error, InputError, ModelError
from edgefas.gaussians import Gaussians
from edgefas.gpu.arrays import pinned_empty
from edgefas.results import Face, Prediction, Reason, Verdict

__version__ = "0.1.0"
__all__ = [
    "BackendError",
    "Detector",
    "Error",
    "Face",
    "Gaussians",
    "InputError",
    "ModelError",
    "Prediction",
    "Reason",
    "Verdict",
    "pinned_empty",
]
