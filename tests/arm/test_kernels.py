"""The CPU kernels, cross-compiled for aarch64 and emulated, against this machine's."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

CSRC = Path(__file__).parents[2] / "csrc"
SOURCES = [Path(__file__).with_name("kernels.cpp"), *CSRC.glob("*/*_cpu.cpp")]
FLAGS = ["-std=c++17", "-O3", "-ffp-contract=fast", "-pthread", "-static", f"-I{CSRC}"]


@pytest.mark.slow
def test_arm_gives_the_same_results(tmp_path):
    if not (shutil.which("aarch64-linux-gnu-g++") and shutil.which("qemu-aarch64")):
        pytest.skip("needs aarch64-linux-gnu-g++ and qemu-aarch64")
    for compiler, name in (("g++", "here"), ("aarch64-linux-gnu-g++", "arm")):
        subprocess.run([compiler, *FLAGS, *SOURCES, "-o", tmp_path / name], check=True)

    def results(*arguments):
        commands = ["qemu-aarch64", tmp_path / "arm"], [tmp_path / "here"]
        return [np.frombuffer(subprocess.check_output([*c, *arguments]), "<f4") for c in commands]

    arm, here = results()
    assert len(here) == 138 * 3 * 4
    np.testing.assert_allclose(arm, here, rtol=1e-4)
    # Fusing a multiply and an add can move a filter's weight by one part in 256.
    arm, here = results("pictures")
    np.testing.assert_allclose(arm, here, atol=2)
    assert np.isclose(arm, here, rtol=1e-3).mean() > 0.999 and here.std() > 30
