"""Tests that a user's type checker sees the real signatures of the names that load on first use."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Each line with a comment must give exactly the error that it names, and the others none.
PROGRAM = """
import edgefas

for event in edgefas.Stream("door.mp4", edgefas.Detector()):
    camera: str = event.camera
edgefas.Stream("door.mp4").no_such_field  # attr-defined
edgefas.Stream("door.mp4", detector="cpu")  # arg-type
edgefas.Stream("door.mp4", no_such_option=1)  # call-arg

calibrated = edgefas.calibrate("footage", "door.edgefas", reject_rate=0.05, adapt=True)
notes = list(calibrated.notes)
calibrated.no_such_field  # attr-defined
edgefas.calibrate("footage", "door.edgefas", reject_rate="low")  # arg-type
edgefas.calibrate("footage", "door.edgefas", no_such_option=1)  # call-arg

exported = edgefas.export("footage", "door.edgefas", precision="fp32")
card: str = exported.bundle.card
exported.no_such_field  # attr-defined
edgefas.export("footage", 3)  # arg-type

edgefas.no_such_name  # attr-defined
"""


def test_mypy_accepts_right_calls_and_refuses_wrong_ones(tmp_path):
    # Without other libraries' types, the check is several times faster.
    options = ["--config-file=", "--no-site-packages", "--follow-imports=silent"]
    command = [sys.executable, "-m", "mypy", *options, "--cache-dir", tmp_path, "-c", PROGRAM]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    found = re.findall(r"^<string>:(\d+): error: .*\[([\w-]+)\]$", done.stdout, re.M)
    lines = enumerate(PROGRAM.splitlines(), 1)
    expected = [(str(number), line.partition("# ")[2]) for number, line in lines if "# " in line]
    assert found == expected, done.stdout + done.stderr
