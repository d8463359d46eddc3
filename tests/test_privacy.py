"""Nothing leaves the machine, and no file appears, unless it was asked for."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests import sandbox
from tests.training.test_trainer import toy

ROOT = Path(__file__).parents[1]
# Some libraries keep quiet when they see a CI server's variables, so few are passed on.
KEPT = ("PATH", "EDGEFAS_CACHE", "OMP_NUM_THREADS", "LD_LIBRARY_PATH")


@pytest.fixture
def run(tmp_path):
    """Runs Python offline with a new home. Gives its outward attempts and its stray files."""

    def run(*arguments):
        with tempfile.TemporaryDirectory() as home:  # Ray's sockets need a short path.
            environment = {name: os.environ[name] for name in KEPT if name in os.environ}
            done = subprocess.run(
                sandbox.offline(sys.executable, *arguments),
                env=environment | {"HOME": home, "TMPDIR": home},
                cwd=tmp_path,
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stderr
            return int(done.stdout), [path.name for path in Path(home).rglob("*") if path.is_file()]

    return run


def test_the_sandbox_sees_an_attempt_and_a_file(run):
    program = (
        "import pathlib, socket; (pathlib.Path.home() / 'id').touch();"
        "socket.socket(type=socket.SOCK_DGRAM).sendto(b'', ('127.0.0.1', 9))"
    )
    assert run("-c", program) == (1, ["id"])


@pytest.mark.parametrize(
    ("command", "written"),
    [
        ("predict {site}/live/0", ""),
        ("doctor", ""),
        ("stream {clip}", ""),
        ("scan {clip} -o a.parquet", "a.parquet a.parquet.journal"),
        ("calibrate {site}/live -o a --report a.html", "a a.html"),
        ("export --onnx onnx", "onnx"),
        ("bench --size=480p --faces=1 --seconds=0", ""),
        ("evaluate {site} --exclude painted", ""),
    ],
    ids=lambda text: text.partition(" ")[0],
)
def test_a_command_keeps_to_itself(run, tmp_path, site, clip, command, written):
    assert run("-m", "edgefas", *command.format(site=site, clip=clip).split()) == (0, [])
    assert sorted(path.name for path in tmp_path.iterdir()) == written.split()


def test_train_keeps_to_itself(run, site):
    assert run("-m", "edgefas", "train", site, *toy({"precision": "fp32"})) == (0, [])


def test_train_locator_keeps_to_itself(run, shared, site):
    teacher = shared / "models/yunet_n_dynamic.onnx"
    command = ["train-locator", site / "live/0", "--teacher", teacher, "--steps=1"]
    assert run("-m", "edgefas", *command) == (0, [])


SERVE = f"""
import sys
sys.path.append({str(ROOT)!r})
from tests.server.running import Running
server = Running(sys.argv[1])
assert server.http.post("/v1/predict", content=open(sys.argv[2], "rb").read()).json()["faces"]
assert server.http.get("/docs").is_success
server.process.terminate()
sys.exit(server.process.wait())
"""


def test_the_server_keeps_to_itself(run, tmp_path, site, clip):
    assert run("-c", SERVE, clip, site / "live/0/1.jpg") == (0, [])
    assert list(tmp_path.iterdir()) == []


RAY = f"""
import pathlib, sys, tempfile
sys.path.append({str(ROOT)!r})
from tests.cluster.test_cluster import Cluster
with tempfile.TemporaryDirectory() as home:
    cluster = Cluster(pathlib.Path(home))
    with cluster.process:
        status = cluster.edgefas("scan", sys.argv[1], "-o", "a.jsonl").wait()
        cluster.process.communicate()
sys.exit(status)
"""


def test_a_scan_on_ray_keeps_to_itself(run, clip):
    assert run("-c", RAY, clip) == (0, [])


IMPORTED_FIRST = """
from unittest import mock
import onnxruntime
from huggingface_hub.utils import build_hf_headers

real = onnxruntime.disable_telemetry_events
with mock.patch.object(onnxruntime, "disable_telemetry_events", wraps=real) as switch:
    import edgefas
switch.assert_called_once()
assert "torch" not in build_hf_headers()["user-agent"]
"""


def test_libraries_that_were_imported_first_are_told_directly(run):
    run("-c", IMPORTED_FIRST)


def test_no_ray_cluster_is_started_unasked(run, clip):
    command = [
        sys.executable,
        "-m",
        "edgefas",
        "scan",
        str(clip),
        "-o",
        "a.jsonl",
        "--ray",
        "local",
    ]
    program = f"import subprocess; assert subprocess.run({command}).returncode == 2"
    assert run("-c", program) == (0, [])
