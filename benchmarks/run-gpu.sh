#!/usr/bin/env bash
# Every GPU test and benchmark. It needs the test extra, pycuda, and EDGEFAS_DATA.
set -euo pipefail
cd "$(dirname "$0")/.."

edgefas export --engines # fails at once where there is no GPU, so that nothing below just skips
pytest -m gpu
for tool in memcheck racecheck; do
  compute-sanitizer --tool "$tool" --error-exitcode 1 --kernel-name kns=edgefas \
    python -m pytest -m gpu tests/test_gaussians.py tests/backends -k "not test_frames and not fork"
done
python -m benchmarks.gpu "${EDGEFAS_DATA:?}/models"
python -m tests.video.overload 64 1
