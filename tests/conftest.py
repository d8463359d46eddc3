import contextlib
import json
import logging
import os
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import hypothesis
import numpy as np
import pytest

import edgefas
from edgefas.backends.tensorrt.locators import Locators
from edgefas.bundle import Bundle
from edgefas.data.sources import load_samples
from edgefas.diagnostics.scenes import Scenes, demo_portrait
from edgefas.fitting.stages import extract_features
from edgefas.gpu.runtime import cuda
from tests import emulator, toy_stages
from tests.server.running import Running
from tests.toy_stages import TOY, with_limits
from tests.video import rig

pytest_plugins = ["tests.light"]

if "PYTEST_XDIST_WORKER" in os.environ:  # Each worker has one core, and torch would take them all.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["EDGEFAS_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def shared():
    """The folder with the real data and outside models."""
    if not os.environ.get("EDGEFAS_DATA"):
        pytest.skip("EDGEFAS_DATA does not name the folder with the real data")
    folder = Path(os.environ["EDGEFAS_DATA"]).resolve()
    assert (folder / "data" / "pad" / "manifest.csv").exists(), f"no data in {folder}"
    return folder


@pytest.fixture(scope="session")
def portrait():
    image = cv2.imread(str(demo_portrait()))
    image.flags.writeable = False
    return image


@pytest.fixture(scope="session")
def scenes():
    return Scenes()


@pytest.fixture(scope="session")
def detector():
    return edgefas.Detector(backend="cpu")


@pytest.fixture(scope="session")
def two_stage_bundle():
    return toy_stages.two_stages()


@pytest.fixture(scope="session")
def _emulated_extension(pytestconfig, tmp_path_factory):
    cache = getattr(pytestconfig, "cache", None)
    return emulator.build_extension(
        cache.mkdir("emulator") if cache else tmp_path_factory.mktemp("emulator")
    )


@pytest.fixture
def emulate(_emulated_extension, monkeypatch, tmp_path):
    """Starts the emulator with an empty cache, and gives the stand-in for TensorRT."""
    monkeypatch.setenv("EDGEFAS_CACHE", str(tmp_path))
    yield lambda name="tensorrt_rtx": emulator.install(monkeypatch, _emulated_extension, name)
    _emulated_extension.synchronize_device()


@pytest.fixture
def _engines_awaited(monkeypatch):
    """Or the CPU would stand in for a locator engine that is still loading, and go untested."""
    monkeypatch.setattr(Locators, "get", Locators.wait)


@pytest.fixture
def real_gpu(_engines_awaited):
    try:
        return cuda()
    except edgefas.BackendError:
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(params=[pytest.param("real", marks=pytest.mark.gpu), "emulated"])
def gpu(request, monkeypatch, _engines_awaited):
    """The CUDA extension, on a GPU and on the emulator."""
    if request.param == "real":
        yield request.getfixturevalue("real_gpu")
        return
    extension = request.getfixturevalue("_emulated_extension")
    emulator.install(monkeypatch, extension)
    yield extension
    extension.synchronize_device()


class Outcome:
    def __init__(self, status, out, err):
        self.status, self.out, self.err = status, out, err

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command line in this process."""
    from edgefas.tools.main import main

    log = logging.getLogger("edgefas")
    for name in ("handlers", "propagate", "level"):
        monkeypatch.setattr(log, name, getattr(log, name))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["edgefas", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Outcome(ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def site(tmp_path_factory, portrait):
    """48 subjects made from the portrait, as they are and with a face painted green."""
    root, rng = tmp_path_factory.mktemp("site"), np.random.default_rng(0)
    for label in ("live", "painted"):
        for subject in range(48):
            move = cv2.getRotationMatrix2D((225, 120), rng.uniform(-9, 9), rng.uniform(0.8, 1.1))
            move[:, 2] += rng.uniform(-9, 9, 2) + np.array([-65, 20])
            image = portrait * rng.uniform(0.7, 1) * rng.uniform(0.93, 1, 3)
            if label == "painted":
                image[70:170, 185:265] *= (0.7, 1, 0.5)
            (root / label / str(subject)).mkdir(parents=True)
            moved = cv2.warpAffine(
                image.astype(np.uint8), move, (320, 320), borderMode=cv2.BORDER_REFLECT_101
            )
            cv2.imwrite(str(root / label / str(subject) / "1.jpg"), moved)
    return root


@pytest.fixture
def stopping():
    """Whatever is passed through it is stopped after the test, last first."""
    with contextlib.ExitStack() as stack:

        def keep(thing):
            stack.callback(thing.stop)
            return thing

        yield keep


@pytest.fixture
def rtsp(stopping, tmp_path):
    return f"rtsp://127.0.0.1:{stopping(rig.Server('mediamtx', tmp_path)).port}"


@pytest.fixture(scope="session")
def clip(tmp_path_factory, portrait):
    return rig.write_video(tmp_path_factory.mktemp("clip") / "clip.mp4", rig.swaying(portrait, 60))


@pytest.fixture
def serve(stopping):
    return lambda *arguments, **settings: stopping(Running(*arguments, **settings))


@pytest.fixture(scope="session")
def cascade(two_stage_bundle):
    """Its first stage finds about half of the site's live faces clear."""
    return with_limits(two_stage_bundle, live_logit=3.75, spoof_logit=-2)


@pytest.fixture(scope="session", params=["one stage", "two stages"])
def model(request, cascade, tmp_path_factory):
    """The path of a toy model."""
    if request.param == "one stage":
        return TOY
    path = tmp_path_factory.mktemp("model") / "two.edgefas"
    cascade.save(path)
    return path


@pytest.fixture(scope="session")
def striped(site, tmp_path_factory):
    """The site's live faces, and the same behind the stripes that the toy knows as a replay."""
    root = tmp_path_factory.mktemp("striped")
    for path in site.glob("live/*/1.jpg"):
        image = cv2.imread(str(path))
        for label in ("live", "replay"):
            (root / label / path.parent.name).mkdir(parents=True)
            cv2.imwrite(str(root / label / path.parent.name / "1.jpg"), image)
            image[np.arange(len(image)) % 16 < 5, :, 0] = 255
    return root


@pytest.fixture(scope="session")
def table(cascade, striped):
    return extract_features(cascade, load_samples(striped))


@pytest.fixture(scope="session")
def one_stage(table):
    return Bundle.load(TOY), replace(table, second=None)


@pytest.fixture
def doubter(tmp_path):
    """A bundle that finds every face unfamiliar."""
    first, second = (with_limits(stage, max_distance=1) for stage in Bundle.load().stages)
    replace(first, second=second).save(path := tmp_path / "doubter.edgefas")
    return path
