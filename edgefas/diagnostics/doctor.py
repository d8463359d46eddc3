"""Reports what is installed, what can run, and what to install for more."""

import platform
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import metadata

from packaging.requirements import Requirement

from edgefas._helpers.files import StrPath, cache_folder
from edgefas._helpers.processor import describe_cpu
from edgefas.detector import Detector
from edgefas.errors import Error, needs_extra
from edgefas.gpu.runtime import cuda, extension


@dataclass(frozen=True)
class Finding:
    """One row of the doctor's report.

    Attributes:
        part: What was checked, such as "GPU".
        ok: Whether that part is ready to use.
        detail: What was found or, if the part is not ready, what to do.
    """

    part: str
    ok: bool
    detail: str


def _gpu() -> str:
    gpu = cuda().describe_device()
    major, minor = divmod(gpu["driver"] // 10, 100)
    return f"{gpu['name']}, SM {gpu['sm']}, driver for CUDA {major}.{minor}"


def _tensorrt() -> str:
    from edgefas.backends.tensorrt.library import library

    return f"{library().__name__} {library().__version__}; engines are cached in {cache_folder()}"


def _opencv() -> str:
    try:
        import cv2
    except ImportError as error:
        raise Error(
            f"{error}. Saving pictures and training need it. On a Jetson, make the virtual "
            "environment with --system-site-packages; elsewhere: pip install opencv-python-headless"
        ) from error
    gstreamer = re.search(r"GStreamer:\s+YES", cv2.getBuildInformation())
    return f"{cv2.__version__}, {'with' if gstreamer else 'without'} GStreamer"


def _versions(*packages: str) -> str:
    return ", ".join(f"{package} {metadata.version(package)}" for package in packages)


def _packages(extra: str) -> set[str]:
    """Return the packages of an extra and of the extras that it includes, from our metadata."""
    names: set[str] = set()
    for wanted in map(Requirement, metadata.requires("edgefas") or ()):
        marker = wanted.marker
        if marker and marker.evaluate({"extra": extra}) and not marker.evaluate({"extra": ""}):
            is_ours = wanted.name == "edgefas"
            names.update(*(map(_packages, wanted.extras) if is_ours else [{wanted.name}]))
    return names


def _extra(name: str) -> str:
    with needs_extra(name):
        return _versions(*sorted(_packages(name)))


def _choice(model: StrPath | None) -> str:
    detector = Detector(model)
    detector.check()
    name = detector.bundle.description.name
    return f"{detector.backend}, in {detector.precision}, with the model {name}"


def _check(part: str, look: Callable[[], str]) -> Finding:
    try:
        return Finding(part, True, look())
    except Error as error:
        return Finding(part, False, str(error))


def describe_machine() -> Iterator[Finding]:
    """Report the versions, the processor, the GPU and the libraries that edgefas runs on."""
    yield Finding(
        "edgefas",
        True,
        f"{_versions('edgefas', 'numpy', 'onnxruntime')}, Python {platform.python_version()}, "
        f"{platform.platform()}",
    )
    yield Finding("CPU", True, describe_cpu())
    yield _check("CUDA kernels", lambda: extension() and "compiled")
    yield _check("GPU", _gpu)
    yield _check("TensorRT", _tensorrt)
    yield _check("OpenCV", _opencv)


def diagnose(model: StrPath | None = None) -> Iterator[Finding]:
    """Check the machine, the extras and a model.

    Args:
        model: A bundle's path. The default is the starter model.

    Yields:
        The machine's parts, each extra, and last the back end that `auto` chooses for the model.
    """
    yield from describe_machine()
    for name in metadata.metadata("edgefas").get_all("Provides-Extra") or ():
        yield _check(f"{name} extra", partial(_extra, name))
    yield _check("auto", partial(_choice, model))
