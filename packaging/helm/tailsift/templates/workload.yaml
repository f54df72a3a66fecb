{{- $isDaemonSet := eq .Values.kind "DaemonSet" -}}
apiVersion: apps/v1
kind: {{ .Values.kind }}
metadata: {{- include "tailsift.metadata" (list . "" dict) | nindent 2 }}
spec:
  {{- if not $isDaemonSet }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  # The old pod stops first. Two pods with one `node` would take over from each other, and a
  # ReadWriteOnce volume cannot be attached to a second node.
  {{ ternary "updateStrategy" "strategy" $isDaemonSet }}:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: {{ ternary "10%" 1 $isDaemonSet }}
  minReadySeconds: 10
  selector:
    matchLabels: {{- include "tailsift.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tailsift.labels" (list . .Values.podLabels) | nindent 8 }}
      {{- $checksum := dict "checksum/config" (include "tailsift.restartChecksum" .) }}
      annotations: {{- merge $checksum (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "tailsift.serviceAccount" . | quote }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- if .Values.podSecurityContext }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- else if $isDaemonSet }}
      # Root owns the logs. As their owner, it needs no capability to read them or to see their writers.
      securityContext: {runAsUser: 0, runAsGroup: 0}
      {{- else }}
      # There is no fsGroup, because the kubelet would change the group of every file in a source.
      securityContext: {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001}
      {{- end }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "affinity" "tolerations" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if and $isDaemonSet (not .Values.tolerations) }}
      tolerations: [{operator: Exists}]
      {{- end }}
      containers:
        - name: {{ include "tailsift.container" . }}
          {{- $repository := required "image.repository: this is required; build packaging/Containerfile and push the image" .Values.image.repository }}
          {{- if regexMatch `[:@]` (base $repository) }}
            {{- fail "image.repository: put the tag into image.tag, and a digest after it, as in 1.0@sha256:..." }}
          {{- end }}
          image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - -c
            - /etc/tailsift/tailsift.toml
            - --set
            - {{ printf `http.listen="%s:%d"` .Values.listen.host (int .Values.listen.port) | quote }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: TMPDIR
              value: /tmp
            {{- range $name, $value := .Values.env }}
            - name: {{ quote $name }}
              {{- /* The kubelet expands $(NAME), and reads $$ as $. */}}
              value: {{ replace "$" "$$" $value | include "tailsift.text" }}
            {{- end }}
            {{- range $name, $secret := .Values.secretEnv }}
            - name: {{ quote $name }}
              valueFrom:
                secretKeyRef: {{ toJson $secret }}
            {{- end }}
          ports:
            - name: http
              containerPort: {{ int .Values.listen.port }}
          {{- range $key := list "startupProbe" "readinessProbe" "livenessProbe" "securityContext" "resources" }}
          {{- with get $.Values $key }}
          {{- dict $key . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/tailsift, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- with include "tailsift.mounts" . | fromYamlArray }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "tailsift.name" . | quote }}
        - name: tmp
          emptyDir: {}
        {{- range $index, $secret := .Values.secretFiles }}
        - name: secret-{{ $index }}
          secret:
            secretName: {{ quote $secret }}
        {{- end }}
        {{- if $isDaemonSet }}
        - name: pod-logs
          hostPath: {path: /var/log/pods, type: Directory}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
