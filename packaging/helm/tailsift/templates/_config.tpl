{{/*
The configuration file: the user's text, below the settings that the chart adds. The text is parsed
only to be checked. Writing it out again would change the order of fields and the digits of numbers.
*/}}
{{- define "tailsift.config" -}}
{{- $text := required "config: this is required; pass --set-file config=tailsift.toml" .Values.config }}
{{- $config := fromToml $text }}
{{- with $config.Error }}
  {{- /* The parser's own message could quote a secret. */}}
  {{- fail (printf "config: %s is not valid TOML; `tailsift check --offline` gives the reason" (regexFind "line [0-9]+" (toString .) | default "this")) }}
{{- end }}
{{- include "tailsift.check" (dict "root" . "config" $config) }}
{{- if not (hasKey $config "node") }}
  {{- /* A pod's name changes with each rollout, and positions must outlast it. */}}
  {{- $release := printf "%s.%s" .Release.Namespace .Release.Name }}
  {{- printf "node = %q\n" (ternary "${NODE_NAME}" $release (eq .Values.kind "DaemonSet")) }}
{{- end }}
{{- if not (hasKey $config "watch_config") }}
  {{- print "watch_config = true\n" }}
{{- end }}
{{- trimPrefix "\ufeff" $text }}
{{- end }}

{{/* A digest of the settings that take effect only in a new pod. */}}
{{- define "tailsift.restartChecksum" -}}
{{- $text := include "tailsift.config" . }}
{{- $config := fromToml $text }}
{{- if eq (toString $config.watch_config) "true" }}
  {{- pick $config "threads" "http" | toJson | sha256sum }}
{{- else }}
  {{- sha256sum $text }}
{{- end }}
{{- end }}
