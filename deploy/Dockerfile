# From the repository's root: docker build -f deploy/Dockerfile -t rescheduler:0.2.0 .
# To pin by digest, or to use a mirror, pass BASE. It needs Python 3.11 or later, and sh.
ARG BASE=python:3.11.14-slim-bookworm

FROM ${BASE} AS build
WORKDIR /src
COPY pyproject.toml README.md requirements.txt ./
COPY rescheduler rescheduler
RUN python3 -m venv /opt/venv \
 && /opt/venv/bin/pip wheel --no-deps --wheel-dir dist . \
 && /opt/venv/bin/pip install --only-binary :all: --constraint requirements.txt dist/*.whl \
 && /opt/venv/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
LABEL org.opencontainers.image.title="rescheduler" \
      org.opencontainers.image.description="Gets a critical pod running on a full Kubernetes cluster with the least harm"
COPY --from=build /opt/venv /opt/venv
# Where manifests for the old rescheduler and for addon-resizer look. Links, because the name says what to run.
RUN ln -s /opt/venv/bin/rescheduler /rescheduler \
 && ln -s /opt/venv/bin/rescheduler /pod_nanny
ENV PATH=/opt/venv/bin:${PATH}
USER 65532:65532
EXPOSE 9235
ENTRYPOINT ["/rescheduler"]
