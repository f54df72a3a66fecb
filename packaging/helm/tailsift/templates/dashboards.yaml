{{- if .Values.dashboards.enabled }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "tailsift.metadata" (list . "-dashboards" .Values.dashboards.labels) | nindent 2 }}
data:
  {{- /* The sidecar writes the dashboards of all ConfigMaps into one folder. */}}
  {{- range $path, $json := .Files.Glob "files/dashboards/*.json" }}
  tailsift-{{ base $path }}: {{ toString $json | include "tailsift.text" }}
  {{- end }}
{{- end }}
