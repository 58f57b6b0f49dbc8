{{- if .Values.networkPolicy.enabled }}
{{- range .Values.networkPolicy.backends }}
{{- if not (and .name .podLabels) }}
{{- fail "each of networkPolicy.backends needs `name` and `podLabels`; without labels it would cut off the whole namespace" }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "gateway.name" $ }}-{{ .name }}
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels: {{- include "gateway.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- toYaml .podLabels | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}}
          podSelector:
            matchLabels: {{- include "gateway.selector" $ | nindent 14 }}
{{- end }}
{{- end }}
