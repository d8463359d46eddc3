"""The control flow of benchmarks/run-gpu.sh. `EMULATE=1` rehearses its real steps."""

import os
import re
import subprocess
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "run-gpu.sh"
PYTHON = """#!/bin/sh
case "$*" in
  *doctor*) echo "the doctor's reason"; exit 3 ;;
  *latency*) echo "a first figure"; exec sleep 600 ;;
  *) seq 1000 ;;
esac
"""


def test_it_goes_on_after_a_failure_and_a_hang_and_keeps_what_they_printed(tmp_path):
    (tmp_path / "python").write_text(PYTHON)
    for name in ("nvidia-smi", "compute-sanitizer"):
        (tmp_path / name).symlink_to("python")
    (tmp_path / "python").chmod(0o755)
    settings = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "BUDGET": "50", "EMULATE": ""}
    done = subprocess.run([SCRIPT, "results.txt"], cwd=tmp_path, env=os.environ | settings)
    results = (tmp_path / "results.txt").read_text()
    outcomes = dict(re.findall(r"^== (\w+): (.*),", results, re.MULTILINE))
    assert outcomes.pop("doctor") == "FAILED with status 3" and "the doctor's reason" in results
    assert outcomes.pop("latency") == "stopped at its time limit" and "a first figure" in results
    del outcomes["machine"]  # Its limit is one second here.
    assert list(outcomes.values()) == ["ok"] * 7 and done.returncode == 1 and len(results) < 5000
