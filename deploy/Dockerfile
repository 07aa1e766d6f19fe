# The sink, for x86-64 and arm64. Build from the repository's root: docker build --file deploy/Dockerfile .
# The base needs glibc, libstdc++, and a python3 of 3.11 to 3.14 with venv.
ARG BASE_IMAGE=python:3.14-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY common common
COPY sensor_node sensor_node
COPY sink_node sink_node
RUN python3 -m venv /tmp/uv \
    && /tmp/uv/bin/pip install --quiet --no-cache-dir "$(grep '^uv==' requirements.lock)" \
    && python3 -m venv --without-pip /opt/facewire \
    && /tmp/uv/bin/uv pip install --quiet --no-cache --compile-bytecode --python /opt/facewire/bin/python \
        --constraints requirements.lock '.[sink,postgres]'

FROM ${BASE_IMAGE}
COPY --from=build /opt/facewire /opt/facewire
RUN useradd --uid 10001 --no-create-home --home-dir /data facewire && install -d -o facewire -g facewire -m 700 /data
# Everything that the sink writes is in the one volume: the site in /data/facewire, and caches beside it.
ENV PATH=/opt/facewire/bin:$PATH \
    HOME=/data \
    XDG_DATA_HOME=/data \
    NUMBA_CACHE_DIR=/data/.cache/numba \
    FACEWIRE_HEALTH_URL=https://127.0.0.1:8000/healthz
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000 5555
# The request stays on loopback and carries no secret, and an operator's certificate is for another name.
HEALTHCHECK --interval=30s --timeout=10s --start-period=5m CMD ["python", "-c", \
    "import os, ssl, urllib.request as r; r.build_opener(r.ProxyHandler({}), r.HTTPSHandler(context=ssl._create_unverified_context())).open(os.environ['FACEWIRE_HEALTH_URL'], timeout=5)"]
ENTRYPOINT ["facewire"]
CMD ["sink", "--http", "0.0.0.0:8000", "--listen", "0.0.0.0:5555"]
