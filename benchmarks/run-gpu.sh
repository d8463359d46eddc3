#!/usr/bin/env bash
# Takes every GPU figure within 8 minutes, the most valuable first, and goes on after a failure.
#
#   benchmarks/run-gpu.sh [RESULTS]        by default build/gpu-results.txt
#
# It needs nvcc, TensorRT and the packages of the test extra, but no network. Where edgefas is not
# installed, it is compiled for this GPU alone. Two steps also need EDGEFAS_DATA.
#
#   BUDGET=480     the time limit in seconds; a slow board needs more for its first builds
#   EMULATE=1      rehearse on tests/emulator with less work; its times mean nothing
set -uo pipefail
results=$(realpath -m "${1:-$(dirname "$0")/../build/gpu-results.txt}")
cd "$(dirname "$0")/.." || exit
budget=${BUDGET:-480} data=${EDGEFAS_DATA:-EDGEFAS_DATA-is-not-set} failures=0
mkdir -p "$(dirname "$results")" && : >"$results" || exit
output=$(mktemp) && trap 'rm -f "$output"' EXIT
export PYTHONUNBUFFERED=1

run=(python) seconds=1.5 batch=64 rows=65536 every=1 cameras=64
if [ "${EMULATE:-}" ]; then
  run=(python -m tests.emulator) seconds=0 batch=2 rows=1 every=64 cameras=1
  budget=${BUDGET:-3600}
  echo "A rehearsal on the emulator: no time below says anything about a GPU." >>"$results"
fi

# step NAME SHARE COMMAND...: a step may take SHARE per cent of the budget, and no more than is left.
step() {
  local name=$1 limit=$((budget * $2 / 100)) left=$((budget - SECONDS - 3)) started=$SECONDS outcome
  shift 2
  : >"$output"
  limit=$((limit < left ? limit : left))
  if ((limit < 1)); then
    outcome="no time left"
  else
    timeout --kill-after=2 "$limit" "$@" </dev/null >"$output" 2>&1
    case $? in
      0) outcome=ok ;;
      124 | 137) outcome="stopped at its time limit" ;;
      *) outcome="FAILED with status $?" ;;
    esac
  fi
  [ "$outcome" = ok ] || failures=$((failures + 1))
  { echo "== $name: $outcome, $((SECONDS - started)) s"; tail -n 100 "$output" | cut -c -400; } |
    tee -a "$results"
}

step machine 2 nvidia-smi --query-gpu=name,driver_version,memory.total,compute_cap --format=csv
if ! python -c "import edgefas._cuda" 2>/dev/null; then
  CUDAARCHS=${CUDAARCHS:-native} step install 25 python -m pip install --quiet --no-index \
    --no-deps --no-build-isolation -Ccmake.define.EDGEFAS_CUDA=ON --editable .
fi
step doctor 30 "${run[@]}" -m edgefas doctor --gpu
step latency 8 "${run[@]}" -m benchmarks.gpu latency --seconds $seconds --batch $batch
step agreement 15 "${run[@]}" -m benchmarks.gpu agreement "$data/data/pad/manifest.csv" --step $every
step peer 12 "${run[@]}" -m benchmarks.gpu peer "$data/models" --seconds $seconds
step mahalanobis 12 "${run[@]}" -m benchmarks.mahalanobis --gpu --seconds 0.3 --max-rows $rows

# Only the files with GPU tests are named, since collecting the others takes time.
pytest=(-m pytest -q --tb=line -p no:cacheprovider -m gpu)
mapfile -t files < <(grep -rlE --include='test_*.py' '[( ](real_)?gpu[,)]' tests)
step tests 30 "${run[@]}" "${pytest[@]}" -k "not test_frames" --continue-on-collection-errors \
  "${files[@]}"
for tool in memcheck racecheck; do
  step $tool 12 compute-sanitizer --tool $tool --error-exitcode 1 --kernel-name kns=edgefas \
    "${run[@]}" "${pytest[@]}" tests/test_gaussians.py tests/backends/test_tensorrt.py \
    -k "cuda_kernel or views_and_quality or any_number_of_faces"
done
step cameras 10 "${run[@]}" -m tests.video.overload $cameras 1

echo "$failures steps did not succeed, in $SECONDS s." | tee -a "$results"
((failures == 0))
