apiVersion: v1
kind: Service
metadata:
  name: {{ include "gateway.name" . }}
  labels: {{- include "gateway.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "gateway.selector" . | nindent 4 }}
  ports:
    - {name: mcp, port: {{ .Values.service.port }}, targetPort: mcp}
---
# A Service of its own, so that a load balancer for MCP does not publish the admin port.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "gateway.name" . }}-admin
  labels:
    {{- include "gateway.labels" . | nindent 4 }}
    app.kubernetes.io/component: admin
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # A pod's metrics matter most when it is not ready.
  selector: {{- include "gateway.selector" . | nindent 4 }}
  ports:
    - name: admin
      port: {{ regexFind "[0-9]+$" (include "gateway.config" . | fromYaml).admin.listen }}
      targetPort: admin
