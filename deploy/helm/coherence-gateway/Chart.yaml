apiVersion: v2
name: coherence-gateway
description: A reverse proxy for MCP that stops agents from overwriting each other's memory
type: application
version: 0.3.0
appVersion: "0.3.0"
