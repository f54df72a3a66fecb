apiVersion: v1
kind: ConfigMap
metadata: {{- include "tailsift.metadata" (list . "" dict) | nindent 2 }}
data:
  tailsift.toml: {{ include "tailsift.config" . | include "tailsift.text" }}
