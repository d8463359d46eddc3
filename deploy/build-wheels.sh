#!/usr/bin/env bash
# Builds manylinux wheels with the CPU and the CUDA kernels, for this machine's architecture.
#
#   deploy/build-wheels.sh [PYTHON_VERSION...]
#
# It needs only micromamba: the compilers come from conda-forge, and stay in build/wheels.
# The wheels go to dist/. CUDACXX names another nvcc, and EDGEFAS_CUDA=OFF leaves CUDA out.
set -euo pipefail
cd "$(dirname "$0")/.."

(($#)) || set -- 3.10 3.11 3.12 3.13
work=$PWD/build/wheels machine=$(uname -m) cuda=${EDGEFAS_CUDA:-ON}
if [[ $(uname -s) != Linux ]] || ! command -v micromamba >/dev/null; then
  echo "This script needs Linux, with micromamba on PATH. See docs/install.md." >&2
  exit 2
fi

# Makes the folder $1 hold the packages that follow.
provide() {
  local action=create
  [[ -d $1/conda-meta ]] && action=install
  micromamba "$action" --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

# Ubuntu 22.04, and so JetPack 6, has glibc 2.35 and the C++ library of GCC 12.
glibc=2.34 platform=linux-${machine/x86_64/64}
packages=("gxx_impl_$platform=12" "sysroot_$platform=$glibc" patchelf)
if [[ -z ${CUDACXX:-} && -e /etc/nv_tegra_release ]]; then
  CUDACXX=/usr/local/cuda/bin/nvcc # A Jetson's driver needs the CUDA of its own JetPack.
elif [[ -z ${CUDACXX:-} && $cuda != OFF ]]; then
  # This release knows the RTX 50, and its runtime works with the drivers for CUDA 12 and 13.
  packages+=(cuda-nvcc-impl cuda-cudart-static cuda-version=12.9)
  CUDACXX=$work/tools/bin/nvcc
fi
provide "$work/tools" "${packages[@]}"

export PATH=$work/tools/bin:$PATH CXX=$work/tools/bin/$machine-conda-linux-gnu-g++
export CUDACXX CUDAHOSTCXX=$CXX
for version; do
  provide "$work/python$version" "python=$version" pip
  python=$work/python$version/bin/python draft=$work/draft
  rm -rf "$draft"
  "$python" -m pip install --quiet --root-user-action ignore auditwheel wheel
  "$python" -m pip wheel . --no-deps --wheel-dir "$draft" -Cbuild-dir="$work/cmake" \
    -Ccmake.define.EDGEFAS_CUDA="$cuda"

  # This compiler makes each module look for libraries in the compiler's own folder first.
  "$python" -m wheel unpack --dest "$draft" "$draft"/*.whl
  patchelf --remove-rpath "$draft"/*/edgefas/*.so
  "$python" -m wheel pack --dest-dir "$draft" "$draft"/*/

  # This fails if the wheel needs a newer system than its tag promises.
  "$python" -m auditwheel repair --plat "manylinux_${glibc/./_}_$machine" --only-plat \
    --wheel-dir dist "$draft"/*.whl
done
