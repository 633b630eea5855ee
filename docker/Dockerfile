# Three images from one file: docker build -f docker/Dockerfile --target cpu|cuda|train .
# CUDA's libraries come from pip, so only the host needs NVIDIA software: its driver and container toolkit.

# The Numba kernels are compiled during the build, so they must suit every machine that will run the image.
# x86-64-v3 is any with AVX2; on an older one, run with NUMBA_CPU_NAME=generic.
FROM python:3.11-slim AS amd64
ENV NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=""
FROM python:3.11-slim AS arm64
ENV NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES=""

FROM ${TARGETARCH} AS base
RUN useradd --create-home --uid 10001 foretrace && install --directory --owner foretrace /data
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY models models
COPY training training
COPY service service
COPY migrations migrations
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/source/constraints.txt
ENV FORETRACE_STORE=/data/store FORETRACE_HOST=0.0.0.0
ENV ORT_DISABLE_TELEMETRY=1 MPLCONFIGDIR=/tmp/matplotlib XDG_CACHE_HOME=/data/cache
EXPOSE 8000
ENTRYPOINT ["foretrace"]

FROM base AS train
# LightGBM needs OpenMP.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
RUN pip install '.[train,postgres,s3]' && foretrace compile
USER 10001
WORKDIR /data
CMD ["demo", "--store", "/data/store"]

FROM base AS cuda
RUN pip install '.[cuda,postgres,s3]' && foretrace compile
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001
WORKDIR /data
CMD ["serve", "--device", "cuda"]

FROM base AS cpu
RUN pip install '.[postgres,s3]' && foretrace compile
USER 10001
WORKDIR /data
CMD ["serve", "--device", "cpu"]
