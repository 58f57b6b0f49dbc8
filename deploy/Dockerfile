# From the repository's root: docker build -f deploy/Dockerfile -t coherence-gateway:0.3.0 .

FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY gateway gateway
COPY policies policies
RUN python -m venv --without-pip /opt/coherence-gateway \
 && pip --python /opt/coherence-gateway/bin/python install --no-cache-dir .

FROM python:3.11-slim-bookworm AS base
COPY --from=build /opt/coherence-gateway /opt/coherence-gateway
# A new volume takes its owner from /data.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp gateway \
 && install -d -o gateway -g gateway /data
ENV PATH=/opt/coherence-gateway/bin:$PATH
USER 10001:10001
EXPOSE 8080 9464
ENTRYPOINT ["coherence-gateway"]
CMD ["serve", "-c", "/etc/coherence-gateway/gateway.yaml", "--log-format", "json"]

FROM node:22-bookworm-slim AS node
RUN npm install --prefix /opt/server-memory --omit=dev --ignore-scripts \
    @modelcontextprotocol/server-memory@2026.8.31

# A `command` store runs in the gateway's own container. compose.yaml builds this target.
FROM base AS with-server-memory
COPY --from=node /usr/local/bin/node /usr/local/bin/node
COPY --from=node /opt/server-memory /opt/server-memory
ENV PATH=/opt/server-memory/node_modules/.bin:$PATH

# The last stage is the default: the gateway alone.
FROM base AS gateway
