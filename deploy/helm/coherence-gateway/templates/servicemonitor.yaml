{{- if .Values.serviceMonitor.enabled }}
{{- $config := include "gateway.config" . | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "gateway.name" . }}
  labels:
    {{- include "gateway.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "gateway.selector" . | nindent 6 }}
      app.kubernetes.io/component: admin
  endpoints:
    - port: admin
      path: /metrics
      scheme: {{ ternary "http" "https" (empty $config.admin.tls) }}
      interval: {{ .Values.serviceMonitor.interval }}
      {{- with .Values.serviceMonitor.endpoint }}{{ toYaml . | nindent 6 }}{{ end }}
{{- end }}
