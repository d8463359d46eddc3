# For any x86-64 or 64-bit Arm CPU. In the checkout:
#   docker build --file deploy/cpu.Dockerfile --tag edgefas:cpu .
FROM debian:12-slim AS build
RUN apt-get update && apt-get install --yes --no-install-recommends g++ python3-dev python3-venv
COPY . /source
ARG EXTRAS=serve
RUN python3 -m venv /opt/edgefas && /opt/edgefas/bin/pip install --no-cache-dir "/source[$EXTRAS]"

FROM debian:12-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --groups video --home-dir /data --create-home edgefas
COPY --from=build /opt/edgefas /opt/edgefas
ENV PATH=/opt/edgefas/bin:$PATH
USER 10001
WORKDIR /data
ENTRYPOINT ["edgefas"]
