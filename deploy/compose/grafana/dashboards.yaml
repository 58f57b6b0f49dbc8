apiVersion: 1
providers:
  - name: coherence-gateway
    type: file
    options: {path: /etc/grafana/dashboards}
