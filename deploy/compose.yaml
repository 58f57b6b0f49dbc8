# Two replicas behind nginx, with Redis, the reference memory server, Prometheus and Grafana.
# Put a token's line in compose/config/gateway.yaml, then:
#
#   docker compose -f deploy/compose.yaml up --build
#
# MCP is at http://localhost:8080/mcp and Grafana at http://localhost:3000.

name: coherence-gateway

x-gateway: &gateway
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    target: with-server-memory
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 65s  # timeouts.lock + write + settle, and 10 s
  volumes:
    # The directory, as a mounted file would not follow an editor that replaces it.
    - ./compose/config:/etc/coherence-gateway:ro
    - memory:/data
  networks: [default, ledger]
  depends_on:
    redis: {condition: service_healthy}
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import urllib.request; urllib.request.urlopen("http://127.0.0.1:9464/readyz", timeout=3)
    interval: 10s
    start_period: 30s

services:
  gateway-1: *gateway
  gateway-2: *gateway

  nginx:
    image: nginxinc/nginx-unprivileged:1.28-alpine
    restart: unless-stopped
    ports: ["127.0.0.1:8080:8080"]  # There is no TLS here; add it before you publish this wider.
    volumes: ["./compose/nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    depends_on:  # nginx resolves the replicas' names only as it starts.
      gateway-1: {condition: service_healthy, restart: true}
      gateway-2: {condition: service_healthy, restart: true}

  redis:
    image: redis:7.2-alpine
    # The ledger must keep whatever it has acknowledged.
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    restart: unless-stopped
    volumes: ["ledger:/data"]
    networks: [ledger]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 30

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "metrics:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:  # Anyone on this machine may look, and there is no default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
    volumes:
      - ./compose/grafana/datasources.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./compose/grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/gateway.yaml:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro

networks:
  ledger: {internal: true}  # Redis has no password, so only the replicas may reach it.

volumes:
  memory:
  ledger:
  metrics:
