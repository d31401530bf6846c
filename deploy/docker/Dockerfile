# From the repository's root: docker build -f deploy/docker/Dockerfile -t drift-monitor:0.1.0 .
FROM python:3.11-slim-bookworm AS build

ARG EXTRAS=apprise,postgres
# An index of CPU-only PyTorch builds saves the gigabytes that the CUDA libraries take.
ARG TORCH_INDEX_URL=

ENV PATH=/opt/drift-monitor/bin:$PATH PIP_NO_CACHE_DIR=1
RUN python -m venv /opt/drift-monitor
WORKDIR /source

# PyTorch has a layer of its own, so that a change to the source does not download it again.
# Another index may lack the pinned dependencies, and torchvision must be of the same build.
COPY constraints.txt ./
RUN pip install -c constraints.txt torch \
    ${TORCH_INDEX_URL:+torchvision --no-deps --index-url "$TORCH_INDEX_URL"}

COPY pyproject.toml README.md LICENSE ./
COPY migrations migrations
COPY monitor monitor
RUN pip install -c constraints.txt ".[$EXTRAS]"

FROM python:3.11-slim-bookworm

RUN groupadd --gid 10001 drift-monitor \
    && useradd --uid 10001 --gid 10001 --create-home --home-dir /var/lib/drift-monitor drift-monitor
COPY --from=build /opt/drift-monitor /opt/drift-monitor

# With caches under /tmp, the root file system can be read-only.
ENV PATH=/opt/drift-monitor/bin:$PATH PYTHONUNBUFFERED=1 XDG_CACHE_HOME=/tmp/cache
USER 10001:10001
WORKDIR /var/lib/drift-monitor
EXPOSE 8650
HEALTHCHECK --start-period=2m --timeout=10s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8650/healthz')"]
ENTRYPOINT ["drift-monitor"]
CMD ["run", "--config", "/etc/drift-monitor/config.yaml"]
