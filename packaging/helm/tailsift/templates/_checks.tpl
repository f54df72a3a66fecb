{{/*
Fails the render for a configuration that cannot work in its pods. A running pod only refuses such
a file, so `helm upgrade` would otherwise succeed. These templates print nothing.
*/}}
{{- define "tailsift.check" -}}
{{- $values := .root.Values }}
{{- $config := .config }}
{{- $schema := include "tailsift.file" (list .root "files/tailsift.schema.json") | fromJson }}
{{- $variables := concat (list "NODE_NAME" "TMPDIR") (keys ($values.env | default dict) ($values.secretEnv | default dict)) }}
{{- range $variables }}
  {{- if gt (sub (len $variables) (len (without $variables .))) 1 }}
    {{- fail (printf "the variable %s is set twice; env, secretEnv and the chart must not share a name" .) }}
  {{- end }}
{{- end }}
{{- $pod := dict "values" $values "variables" $variables "container" (include "tailsift.container" .root) "mounts" (include "tailsift.mounts" .root | fromYamlArray) }}
{{- include "tailsift.checkValue" (dict "pod" $pod "key" "" "value" $config "schema" $schema) }}

{{- if not (dig "kafka" "brokers" "" $config) }}
  {{- fail "config: kafka.brokers: this is required" }}
{{- else if dig "http" "listen" "" $config }}
  {{- fail "config: http.listen: the probes depend on this; set the chart's value listen instead" }}
{{- else if not $config.pipelines }}
  {{- fail "config: no pipeline is set; add a table such as [pipelines.orders]" }}
{{- end }}
{{- if eq $values.kind "DaemonSet" }}
  {{- if ne (int $values.replicas) 1 }}
    {{- fail "replicas: a DaemonSet has one pod on each node; remove this value" }}
  {{- else if not (contains "${NODE_NAME}" (toString (dig "node" "${NODE_NAME}" $config))) }}
    {{- fail "config: node: the pods would take over from each other; remove it, or put ${NODE_NAME} in it" }}
  {{- end }}
{{- else if contains "${NODE_NAME}" (toString $config.node) }}
  {{- fail "config: node: a Deployment's pod would lose its positions on another node; remove it, or set a fixed name" }}
{{- end }}

{{- range $name, $own := $config.pipelines }}
  {{- $settings := dict }}
  {{- range $key, $value := $config.defaults }}
    {{- if not (has $key (toStrings $own.ignore_defaults)) }}{{ $_ := set $settings $key $value }}{{ end }}
  {{- end }}
  {{- range $key, $value := $own }}{{ $_ := set $settings $key $value }}{{ end }}
  {{- include "tailsift.checkPipeline" (dict "pod" $pod "key" (print "pipelines." $name) "settings" $settings) }}
{{- end }}
{{- end }}

{{/* Checks a value, and all that it holds, against its part of the configuration's JSON Schema. */}}
{{- define "tailsift.checkValue" -}}
{{- $rules := dict }}
{{- range append (.schema.anyOf | default list) .schema }}
  {{- range $name, $rule := . }}{{ $_ := set $rules $name $rule }}{{ end }}
{{- end }}
{{- if kindIs "map" .value }}
  {{- $others := dig "additionalProperties" true $rules }}
  {{- range $name, $value := .value }}
    {{- $key := print $.key "." $name | trimPrefix "." }}
    {{- $schema := dig "properties" $name $others $rules }}
    {{- if eq (toString $schema) "false" }}
      {{- fail (printf "config: %s: unknown key; `tailsift check --offline` suggests the right one" $key) }}
    {{- end }}
    {{- include "tailsift.checkValue" (dict "pod" $.pod "key" $key "value" $value "schema" (ternary $schema dict (kindIs "map" $schema))) }}
  {{- end }}
{{- else if eq (toString .schema.type) "object" }}
  {{- fail (printf "config: %s: expected a table" .key) }}
{{- else if kindIs "slice" .value }}
  {{- range .value }}
    {{- include "tailsift.checkValue" (dict "pod" $.pod "key" $.key "value" . "schema" ($rules.items | default dict)) }}
  {{- end }}
{{- else }}
  {{- include "tailsift.checkText" (dict "pod" .pod "key" .key "text" (toString .value) "choices" $rules.enum) }}
{{- end }}
{{- end }}

{{/* Checks a single value: what it refers to, that it is no secret, and that it is among its choices. */}}
{{- define "tailsift.checkText" -}}
{{- $text := replace "$${" "" .text }}
{{- $reference := `\$\{[^}]*\}` }}
{{- $references := regexFindAll $reference $text -1 }}
{{- $paths := list $text }}
{{- range $references }}
  {{- $name := trimPrefix "${" . | trimSuffix "}" }}
  {{- if hasPrefix "file:" $name }}
    {{- $paths = append $paths (trimPrefix "file:" $name) }}
  {{- else if not (has $name $.pod.variables) }}
    {{- fail (printf "config: %s: the variable %s is not set; add it to env or secretEnv" $.key $name) }}
  {{- end }}
{{- end }}
{{- range $paths }}
  {{- if and (regexMatch `^/secrets/[^$]+$` .) (not (include "tailsift.isMounted" (list $.pod .))) }}
    {{- fail (printf "config: %s: no Secret is mounted there; add its name to secretFiles" $.key) }}
  {{- else if hasPrefix "/etc/tailsift/" . }}
    {{- if not (include "tailsift.isMounted" (list $.pod .)) }}
      {{- fail (printf "config: %s: that folder holds only the configuration; use secretFiles and /secrets/NAME/KEY" $.key) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- $secretKeys := list
  `^kafka\.properties\..*(password|passphrase|secret|key\.pem|jaas\.config)`
  `^(defaults|pipelines\..+)\.store\.\w*(password|passphrase|secret|token|key|key_base64|connection_string)`
  `\.(protect_key|previous_protect_keys|decrypt\.passphrase|schema_registry\.(password|token))` }}
{{- $isSecretKey := and (regexMatch (printf "(?i)(%s)$" (join "|" $secretKeys)) .key) (not (hasSuffix ".host_key" .key)) }}
{{- $hasUrlPassword := regexMatch `^\w+://[^/:]*:[^/@]+@` (regexReplaceAll $reference $text "") }}
{{- if or (and $isSecretKey $text (not $references)) $hasUrlPassword }}
  {{- fail (printf "config: %s: a ConfigMap must not hold a secret; write ${file:/secrets/NAME/KEY} with secretFiles, or ${NAME} with secretEnv" .key) }}
{{- end }}

{{- if and .choices (not $references) (not (has .text .choices)) }}
  {{- fail (printf "config: %s: expected one of %s" .key (join ", " .choices)) }}
{{- end }}
{{- end }}

{{/* Checks that exactly one pod reads each file of a pipeline. */}}
{{- define "tailsift.checkPipeline" -}}
{{- range list "source" "topic" }}
  {{- if not (get $.settings .) }}{{ fail (printf "config: %s.%s: this is required" $.key .) }}{{ end }}
{{- end }}
{{- $source := toString .settings.source }}
{{- $shared := get .settings "shared" | toString }}
{{- $isUrl := regexMatch `^\w+://` $source }}
{{- if not (or $isUrl (hasPrefix "${" $source) (include "tailsift.isMounted" (list .pod $source))) }}
  {{- fail (printf "config: %s.source: no volume is mounted there; add one to volumes and volumeMounts" .key) }}
{{- end }}
{{- if and (hasPrefix "sftp://" $source) (not (or (dig "store" "host_key" "" .settings) (dig "store" "known_hosts" "" .settings) (include "tailsift.isMounted" (list .pod "/etc/ssh/ssh_known_hosts")))) }}
  {{- fail (printf "config: %s.store: the pod knows no host keys; set host_key or known_hosts" .key) }}
{{- end }}
{{- if eq .pod.values.kind "Deployment" }}
  {{- /* Many volumes look like a local disk, and positions cannot be made shared later. */}}
  {{- if not (or $isUrl (has $shared (list "true" "false"))) }}
    {{- fail (printf "config: %s: set shared = true, so that the positions belong to the pipeline and any pod can continue" .key) }}
  {{- else if and (eq $shared "false") (gt (int .pod.values.replicas) 1) }}
    {{- fail (printf "config: %s.shared: the pods would take over from each other; set replicas to 1" .key) }}
  {{- end }}
{{- else if hasPrefix "/var/log/pods" $source }}
  {{- if eq $shared "true" }}
    {{- fail (printf "config: %s.shared: only one node's logs would be read; remove it" .key) }}
  {{- else if not (has .pod.container (toStrings .settings.exclude)) }}
    {{- fail (printf "config: %s: tailsift would read its own log in a loop; add %q to exclude" .key .pod.container) }}
  {{- end }}
{{- else if and $isUrl (eq $shared "false") }}
  {{- fail (printf "config: %s.shared: every node would send every file; set it to true" .key) }}
{{- else if not (or $isUrl (hasPrefix "/var/log/" $source) (has $shared (list "true" "false"))) }}
  {{- fail (printf "config: %s: set shared = true if all nodes see the same files there, and otherwise shared = false" .key) }}
{{- end }}
{{- end }}

{{/* Takes the pod and a path. Prints something if the path is in a mount, or has one below it. */}}
{{- define "tailsift.isMounted" -}}
{{- $path := regexReplaceAll `[^/]*[*?[{$].*` (last .) "" | clean | trimSuffix "/" | printf "%s/" }}
{{- range (first .).mounts }}
  {{- $mount := clean .mountPath | printf "%s/" }}
  {{- if or (hasPrefix $mount $path) (hasPrefix $path $mount) }}true{{ end }}
{{- end }}
{{- end }}
