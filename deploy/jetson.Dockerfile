# For a Jetson Orin with JetPack 6.1 or 6.2. In the checkout, on the Jetson:
#   docker build --file deploy/jetson.Dockerfile --tag edgefas:jetson .
# On another machine pip would install its own OpenCV, which hides JetPack's.
FROM nvcr.io/nvidia/l4t-jetpack:r36.4.0
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install --yes --no-install-recommends g++ python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --groups video --home-dir /data --create-home edgefas
COPY . /source
ARG EXTRAS=serve
# TensorRT and OpenCV are the image's own, and that OpenCV needs numpy 1.
RUN python3 -m venv --system-site-packages /opt/edgefas \
    && CUDAARCHS=87 SKBUILD_CMAKE_DEFINE=EDGEFAS_CUDA=ON \
    /opt/edgefas/bin/pip install --no-cache-dir "/source[$EXTRAS]" 'numpy<2'
ENV PATH=/opt/edgefas/bin:$PATH
USER 10001
WORKDIR /data
ENTRYPOINT ["edgefas"]
