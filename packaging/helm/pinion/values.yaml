# standalone, sentinel or cluster. Choose it once: a change moves no data.
mode: standalone

image:
  # Build it from packaging/docker/Dockerfile, and push it where the nodes can pull it.
  repository: pinion
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# A size, or a share of the memory limit below.
maxmemory: 75%
# More lines for the servers' configuration file, such as `maxmemory-policy allkeys-lru` or `threads 4`.
config: ""

# Of each server. Without a CPU limit or a `threads` line, it uses all of its node's processors.
resources:
  requests: {cpu: 500m, memory: 1Gi}
  limits: {memory: 1Gi}

# Each server's volume. It is kept when its pod is removed, and when the release is.
storage:
  size: 8Gi
  # The default is the default StorageClass.
  className: ""

auth:
  # A Secret with the key `password` and, during a rotation, `alternate-password`. By default the
  # chart makes one with a random password, which `helm template` would change at every run.
  existingSecret: ""
  # A Secret with more users for the servers, in the key `users.acl`. It must not define `default`.
  usersSecret: ""

tls:
  # A Secret with `tls.crt`, `tls.key` and `ca.crt`, as cert-manager makes. The certificate must be fit
  # for both servers and clients. With it, every connection but those to the metrics port uses TLS.
  existingSecret: ""
  requireClientCertificates: false

sentinel:
  masterName: main
  # Servers beside the master.
  replicas: 2
  sentinels: 3
  downAfterMilliseconds: 5000
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 128Mi}
  storageSize: 1Gi

cluster:
  # `helm upgrade` moves the slots when this changes.
  masters: 3
  # For each master.
  replicas: 1
  nodeTimeoutMilliseconds: 5000

monitoring:
  # These two need the Prometheus Operator, and the alerts need the ServiceMonitor.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # For all three, where Prometheus or Grafana selects by label.
  labels: {}

# Whether two copies of the same data, or two sentinels, must be in different zones. Otherwise they
# are where that is possible.
requireZones: false
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 999
  runAsGroup: 999
  fsGroup: 999
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
# A server that stops hands over to a replica, and then saves a snapshot.
terminationGracePeriodSeconds: 120
clusterDomain: cluster.local
