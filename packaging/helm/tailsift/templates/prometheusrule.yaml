{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "tailsift.metadata" (list . "" .Values.prometheusRule.labels) | nindent 2 }}
spec: {{- include "tailsift.file" (list . "files/dashboards/alerts.yml") | nindent 2 }}
{{- end }}
