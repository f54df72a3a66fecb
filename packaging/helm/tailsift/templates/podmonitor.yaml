{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "tailsift.metadata" (list . "" .Values.podMonitor.labels) | nindent 2 }}
spec:
  # TailsiftDaemonDown needs job="tailsift". The operator's default is NAMESPACE/NAME.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "tailsift.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ .Values.podMonitor.interval }}
      relabelings:
        # Alerts and dashboards then name the pod, and not its address.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_name]
          targetLabel: instance
{{- end }}
