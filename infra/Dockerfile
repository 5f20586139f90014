# One image for Ray's nodes, Kubeflow's steps and the MLflow server. From the repository's root:
#   docker build -f infra/Dockerfile --build-arg GIT_COMMIT=$(git rev-parse HEAD) -t wasp-pose:0.1.0 .
FROM python:3.11-slim-bookworm

# KubeRay's probes call wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git wget \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir uv \
    && useradd --create-home --uid 1000 wasp

ENV UV_NO_CACHE=1 UV_SYSTEM_PYTHON=1 UV_COMPILE_BYTECODE=1
WORKDIR /opt/wasp-pose

# PyPI's torch has no kernels for V100s (sm_70). The CUDA 12.6 build of 2.14 is the last that has,
# and it brings its own CUDA libraries. Everything else is as the lock file has it.
RUN uv pip install torch==2.14.1 torchvision==0.29.1 --index-url https://download.pytorch.org/whl/cu126 \
    && python -c "import torch; assert 'sm_70' in torch._C._cuda_getArchFlags()"
COPY pyproject.toml uv.lock README.md ./
RUN uv export --frozen --all-extras --no-dev --no-hashes --no-emit-project \
    | grep -Ev '^(torch|torchvision|triton|nvidia-[^=]*|cuda-[^=]*)==' > /tmp/requirements.txt \
    && uv pip install --no-deps -r /tmp/requirements.txt
COPY . .
RUN uv pip install --no-deps .

ARG GIT_COMMIT=""
# GKE mounts the GPU driver under /usr/local/nvidia, and leaves it to the image to look there.
ENV WASP_POSE_GIT_COMMIT=$GIT_COMMIT \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    PATH=$PATH:/usr/local/nvidia/bin \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    RAY_USAGE_STATS_ENABLED=0 \
    MLFLOW_DISABLE_TELEMETRY=true \
    DVC_NO_ANALYTICS=1 \
    DVC_SITE_CACHE_DIR=/home/wasp/.cache/dvc
USER 1000
WORKDIR /home/wasp
# Without this file, Ray's head asks the cloud metadata services where it is.
RUN echo '{}' > ray_bootstrap_config.yaml
