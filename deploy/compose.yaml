# The reference stack on one Linux machine with an NVIDIA GPU. Everything listens on 127.0.0.1 only.
#   docker compose -f deploy/compose.yaml --profile pipecat up --build
name: voicelight

x-gpu: &gpu
  restart: unless-stopped
  deploy:
    resources:
      reservations:
        devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

# The first start downloads the weights.
x-patience: &patience
  start_period: 30m
  start_interval: 2s
  interval: 15s

x-agent: &agent
  <<: *gpu
  build: { context: .., dockerfile: deploy/Dockerfile, target: agent }
  network_mode: host # WebRTC picks its UDP ports for each call
  volumes: ["cache:/home/voice/.cache", "./models:/models:ro"]
  depends_on:
    llm: { condition: service_healthy }
    kyutai: { condition: service_healthy }

x-settings: &settings
  VOICELIGHT_STT: ${VOICELIGHT_STT:-}
  VOICELIGHT_ADAPTER: ${VOICELIGHT_ADAPTER:-}
  VOICELIGHT_DECIDER: ${VOICELIGHT_DECIDER:-}
  VOICELIGHT_LLM: ${VOICELIGHT_LLM:-}

services:
  llm:
    <<: *gpu
    image: vllm/vllm-openai:v0.33.0
    command:
      - ${VOICELIGHT_LLM:-Qwen/Qwen3-4B-Instruct-2507}
      - --enable-auto-tool-choice
      - --tool-call-parser=hermes
      - --max-model-len=8192
      - --gpu-memory-utilization=${LLM_GPU_SHARE:-0.3} # the other three models need the rest
    environment: { VLLM_NO_USAGE_STATS: "1", HF_HUB_DISABLE_TELEMETRY: "1" }
    ports: ["127.0.0.1:8000:8000"]
    shm_size: 2gb
    volumes: ["llm-cache:/root/.cache"]
    healthcheck:
      <<: *patience
      test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]

  kyutai:
    <<: *gpu
    build: { context: .., dockerfile: deploy/Dockerfile, target: kyutai }
    network_mode: host
    volumes: ["cache:/home/voice/.cache"]
    # vLLM sizes its cache by the memory in use while it starts, so nothing else may be loading then.
    depends_on:
      llm: { condition: service_healthy }
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8089/healthz')"]

  pipecat:
    <<: *agent
    profiles: [pipecat]
    command: [python, pipecat_agent.py, -t, webrtc, --host, 127.0.0.1, --allowed-origins, "http://127.0.0.1:7860"]
    environment:
      <<: *settings
      PIPECAT_ICE_SERVERS: ${PIPECAT_ICE_SERVERS:-}

  livekit:
    <<: *agent
    profiles: [livekit]
    command: [python, -m, livekit.agents, start, livekit_agent.py]
    environment:
      <<: *settings
      LIVEKIT_URL: ${LIVEKIT_URL:-}
      LIVEKIT_API_KEY: ${LIVEKIT_API_KEY:-}
      LIVEKIT_API_SECRET: ${LIVEKIT_API_SECRET:-}
    stop_grace_period: 1h # on SIGTERM the worker takes no new call, and finishes those it has

volumes:
  cache:
  llm-cache:
