{{/* The name of the workload and its other objects. */}}
{{- define "tailsift.name" -}}
{{- ternary .Release.Name (print .Release.Name "-tailsift") (contains "tailsift" .Release.Name) -}}
{{- end }}

{{- define "tailsift.selector" -}}
app.kubernetes.io/name: tailsift
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{/* Takes the root and further labels, which cannot replace the chart's own. */}}
{{- define "tailsift.labels" -}}
{{- $root := first . }}
{{- $own := include "tailsift.selector" $root | fromYaml }}
{{- $_ := set $own "app.kubernetes.io/managed-by" $root.Release.Service }}
{{- merge $own (last . | default dict) | toYaml }}
{{- end }}

{{/* Takes the root, the suffix of the name and further labels. */}}
{{- define "tailsift.metadata" -}}
{{- $root := first . -}}
name: {{ print (include "tailsift.name" $root) (index . 1) | quote }}
namespace: {{ quote $root.Release.Namespace }}
labels: {{- include "tailsift.labels" (list $root (last .)) | nindent 2 }}
{{- end }}

{{- define "tailsift.serviceAccount" -}}
{{- $account := .Values.serviceAccount }}
{{- if $account.create }}
  {{- $account.name | default (include "tailsift.name" .) }}
{{- else if $account.annotations }}
  {{- fail "serviceAccount.annotations: these need create = true; annotate the existing account yourself" }}
{{- else }}
  {{- required "serviceAccount.name: this is required if create is false" $account.name }}
{{- end }}
{{- end }}

{{/* A DaemonSet's container has a name of its own, by which a pipeline excludes its log. */}}
{{- define "tailsift.container" -}}
{{- ternary "tailsift-node" "tailsift" (eq .Values.kind "DaemonSet") -}}
{{- end }}

{{/* The container's mounts, apart from the configuration and /tmp. */}}
{{- define "tailsift.mounts" -}}
{{- $mounts := .Values.volumeMounts | default list }}
{{- range $index, $secret := .Values.secretFiles }}
  {{- $mounts = append $mounts (dict "name" (print "secret-" $index) "mountPath" (print "/secrets/" $secret) "readOnly" true) }}
{{- end }}
{{- if eq .Values.kind "DaemonSet" }}
  {{- $mounts = append $mounts (dict "name" "pod-logs" "mountPath" "/var/log/pods" "readOnly" true) }}
{{- end }}
{{- toYaml $mounts }}
{{- end }}

{{/* Any text as a YAML string. Helm would remove "<no value>" from it, so "<" is escaped too. */}}
{{- define "tailsift.text" -}}
{{- quote . | replace "<" `\x3c` -}}
{{- end }}

{{/* A file that the chart links to. Takes the root and the path. */}}
{{- define "tailsift.file" -}}
{{- $message := printf "%s is missing; install the chart from a checkout that has symbolic links" (last .) }}
{{- (first .).Files.Get (last .) | required $message }}
{{- end }}
