"""Input past a limit is refused at once, in a process that may not have 2 GB."""

import io
import struct
import subprocess
import sys
import zipfile
import zlib

import onnx
import pytest
from PIL import Image

import edgefas
from edgefas._helpers import limits
from edgefas._helpers.yaml_files import read_yaml
from edgefas.bundle import STARTER, Bundle

# The program measures CPU seconds, so that a busy machine changes nothing.
PROGRAM = """
import resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
import edgefas
detector = edgefas.Detector(backend="cpu", threads=1)
path, started = sys.argv[1], time.thread_time()
try:
    detector.predict(path) if path.endswith(".png") else edgefas.Detector(path, "cpu")
except edgefas.Error as error:
    print(time.thread_time() - started, error)
"""


def png_that_claims(side):
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "PNG")
    data = bytearray(file.getvalue())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


def starter_with(name, content, claimed=None):
    with zipfile.ZipFile(STARTER) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for kept in set(old.namelist()) - {name}:
            new.writestr(kept, old.read(kept))
        new.writestr(name, content, zipfile.ZIP_DEFLATED)
        new.filelist[-1].file_size = claimed or len(content)
    return file.getvalue()


def network_that_names_a_file():
    model = onnx.load_model_from_string(Bundle.load().network)
    weights = next(tensor for tensor in model.graph.initializer if tensor.raw_data)
    onnx.external_data_helper.set_external_data(weights, "weights.bin")
    weights.ClearField("raw_data")
    return model.SerializeToString()


CASES = {
    "9000.png": (lambda: png_that_claims(9_000), "limit"),
    "60000.png": (lambda: png_that_claims(60_000), "limit"),
    "4 GB": (lambda: starter_with("network.onnx", b"", 4 * 10**9), "limit"),
    "1 GB from a few MB": (lambda: starter_with("factors.f32", b"", 10**9), "limit"),
    "a false size": (lambda: starter_with("network.onnx", bytes(10**8), 100), "damaged"),
    "a path": (lambda: starter_with("../beside", b""), "points outside"),
    "a file": (lambda: starter_with("network.onnx", network_that_names_a_file()), "outside itself"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_file_past_a_limit(tmp_path, name):
    make, cause = CASES[name]
    (tmp_path / name).write_bytes(make())
    done = subprocess.run([sys.executable, "-c", PROGRAM, name], capture_output=True, cwd=tmp_path)
    seconds, _, message = done.stdout.decode().partition(" ")
    assert cause in message and float(seconds) < 1, done.stderr


def test_a_batch_past_the_limit(detector, portrait, monkeypatch):
    with pytest.raises(edgefas.InputError, match="limit"):
        detector.predict_batch([None] * (limits.BATCH + 1))
    monkeypatch.setattr(limits, "BATCH", 3)
    assert len(detector.predict_batch(portrait for _ in range(3))) == 3
    with pytest.raises(edgefas.InputError, match="limit"):
        detector.predict_batch(portrait for _ in range(4))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("[" * 1000, "nested"), ("#" * (limits.SETTINGS_BYTES + 1), "limit")],
    ids=len,
)
def test_a_config_past_a_limit(tmp_path, text, cause):
    (tmp_path / "site.yaml").write_text(text)
    with pytest.raises(edgefas.InputError, match=cause):
        read_yaml(tmp_path / "site.yaml")
