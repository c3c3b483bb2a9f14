# The NVIDIA container runtime brings the driver, and torch's wheel the rest of CUDA.
ARG BASE=python:3.14-slim
FROM ${BASE} AS build
# The build of torch. PyPI's is for CUDA; for another, add its index, as in
# --build-arg TORCH="torch==2.16.0 --index-url https://download.pytorch.org/whl/cpu"
ARG TORCH="torch==2.16.0"
# hadolint ignore=DL3013,SC2086
RUN python3 -m venv /opt/archivetool && /opt/archivetool/bin/pip install --no-cache-dir ${TORCH}
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY archivetool archivetool
RUN grep -v '^torch==' constraints.txt > tested.txt \
    && /opt/archivetool/bin/pip install --no-cache-dir --constraint tested.txt .

FROM ${BASE}
COPY --from=build /opt/archivetool /opt/archivetool
RUN useradd --uid 1000 archivetool && install -d -m 1777 /work
# With --user there is no account and no home, so nothing may need either.
ENV PATH=/opt/archivetool/bin:$PATH \
    HOME=/tmp \
    USER=archivetool \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
WORKDIR /work
ENTRYPOINT ["archivetool"]
CMD ["--help"]
