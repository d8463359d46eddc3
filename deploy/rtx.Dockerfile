# For an RTX card, with a driver for CUDA 13 and the NVIDIA Container Toolkit. In the checkout:
#   docker build --file deploy/rtx.Dockerfile --tag edgefas:rtx .
FROM nvidia/cuda:13.0.1-devel-ubuntu24.04 AS build
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install --yes --no-install-recommends python3-dev python3-venv
COPY . /source
ARG EXTRAS=serve
RUN python3 -m venv /opt/edgefas && /opt/edgefas/bin/pip install --no-cache-dir \
    --config-settings cmake.define.EDGEFAS_CUDA=ON "/source[rtx,$EXTRAS]"

FROM nvidia/cuda:13.0.1-base-ubuntu24.04
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --groups video --home-dir /data --create-home edgefas
COPY --from=build /opt/edgefas /opt/edgefas
# The `nvdec` extra needs the driver's video libraries.
ENV PATH=/opt/edgefas/bin:$PATH NVIDIA_DRIVER_CAPABILITIES=compute,utility,video
USER 10001
WORKDIR /data
ENTRYPOINT ["edgefas"]
