# docs/kubernetes.md explains these values.

# Deployment reads buckets, SFTP servers and shared folders. DaemonSet reads the logs of each node.
kind: Deployment
# For a Deployment. Pods that have no lane are standbys.
replicas: 1

# Required: the text of tailsift.toml, as with --set-file config=tailsift.toml.
config: ""

image:
  # Required: where you pushed the image of packaging/Containerfile.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Variables for "${NAME}", such as AWS_REGION: eu-central-1.
env: {}
# Variables from existing Secrets, such as KAFKA_PASSWORD: {name: kafka, key: password}.
secretEnv: {}
# The names of existing Secrets. Each of their keys becomes the file /secrets/NAME/KEY.
secretFiles: []

# As in a pod and its container.
volumes: []
volumeMounts: []

serviceAccount:
  create: true
  # By default, the name of the workload.
  name: ""
  # For a cloud identity, such as eks.amazonaws.com/role-arn.
  annotations: {}

# The address of the metrics and the probes. In an IPv6 cluster, the host is "[::]".
listen:
  host: 0.0.0.0
  port: 9780

# For the Prometheus Operator. The labels are those by which your Prometheus selects its objects.
podMonitor:
  enabled: false
  labels: {}
  interval: 30s
# The rules and the dashboards cover all releases, so enable them in only one.
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for the sidecar that loads dashboards into Grafana.
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"

# /livez ignores the pipelines, so one bad feed neither holds up a rollout nor restarts the others.
startupProbe:
  httpGet: {path: /livez, port: http}
  periodSeconds: 2
  failureThreshold: 150
readinessProbe:
  httpGet: {path: /livez, port: http}
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /livez, port: http}
  timeoutSeconds: 5
  failureThreshold: 6

# Replaces the default, which is the user 10001 in a Deployment and root in a DaemonSet.
podSecurityContext: {}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
  seccompProfile:
    type: RuntimeDefault

resources:
  requests: {cpu: 100m, memory: 256Mi}
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
# If this is empty, a DaemonSet tolerates every taint, so that no node's logs are left out.
tolerations: []
