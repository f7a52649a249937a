# PyPI's PyTorch brings its own CUDA libraries, so the host needs only the NVIDIA driver and toolkit.
FROM python:3.12-slim AS base
# Triton compiles a small C launcher for its kernels at run time.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home voice \
    && install -d -o voice /home/voice/.cache
ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 HF_HUB_DISABLE_TELEMETRY=1
WORKDIR /app

FROM base AS kyutai
RUN pip install moshi==0.2.13 "torch>=2.6"
COPY core/voicelight/speech/kyutai_server.py .
USER voice
ENTRYPOINT ["python", "kyutai_server.py"]

FROM base AS agent
COPY . /src
RUN pip install "/src[reference]" && cp /src/examples/reference/*.py .
USER voice
