# `split` runs each process in pods of its own. `single` runs all in one pod, with SQLite on a volume, for a trial.
mode: split

image:
  repository: kubevitals
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Stops kubevitals and its backups, but not the bundled servers. For a restore.
stopped: false

# The content of kubevitals.yaml. Write a secret in it as ${NAME}, and put NAME into one of `envFromSecrets`.
config:
  clusters:
    - {name: this-cluster, in_cluster: true}

# The address that browsers use. Default: from `ingress`.
baseUrl: ""
# Addresses that get every alarm.
alertTo: []
# More environment variables, by name. Quote numbers.
env: {}
# Each key of these Secrets becomes an environment variable, such as EMAIL_URL.
envFromSecrets: []
# For every process, such as for a secret that `config` names as ${file:PATH}. A Secret becomes a folder, with a file
# for each of its keys:
#   volumes: [{name: pagerduty, secret: {secretName: pagerduty}}]
#   volumeMounts: [{name: pagerduty, mountPath: /run/secrets/pagerduty, readOnly: true}]
volumes: []
volumeMounts: []

# A Secret with SECRET_KEY, and with POSTGRES_PASSWORD and REDIS_PASSWORD for bundled servers. Without it the chart
# makes one and keeps it. Tools that only render the chart, such as Argo CD and `helm template`, must set it.
existingSecret: ""

postgresql:
  # A Secret with the URL of your own server. Without it, one is bundled, with no replicas.
  existingSecret: ""
  key: DATABASE_URL
  image: postgres:17-alpine
  resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 2Gi}}
redis:
  # As for `postgresql`.
  existingSecret: ""
  key: REDIS_URL
  image: redis:7-alpine
  resources: {requests: {cpu: 20m, memory: 32Mi}, limits: {memory: 256Mi}}

# Of the bundled PostgreSQL.
backup:
  enabled: true
  # In the time zone of the cluster's control plane, which is most often UTC.
  schedule: "17 2 * * *"
  # How many backups to keep.
  keep: 7
  # Their volume, which outlives the release. Default class: that of `persistence`.
  size: 10Gi
  storageClass: ""
  # A PersistentVolumeClaim of your own in its place, such as one on storage outside the cluster.
  existingClaim: ""
  resources: {requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 512Mi}}

# The volume of the bundled PostgreSQL, or of the single pod. It outlives the release.
persistence:
  size: 10Gi
  storageClass: ""

ingress:
  # Set it to get an Ingress.
  host: ""
  className: ""
  annotations: {}
  # The Secret with the certificate. If TLS ends before the Ingress, set `baseUrl` instead.
  tlsSecret: ""

networkPolicy:
  # Others can then reach only the web server.
  enabled: true
  # Who may reach the web server, as a NetworkPolicy's `from`. Name the ingress controller and Prometheus. Default: anyone.
  webFrom: []
  # Where the pods may connect besides DNS and the bundled servers, as a NetworkPolicy's `egress`. Name the API servers,
  # the mail server, each pager and chat, `heartbeat_url`, the OIDC provider and your own servers. Default: anywhere.
  egress: []

# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  # A Secret with a token from `kubevitals token create`.
  existingSecret: ""
  key: token
  interval: 30s
  # Those by which your Prometheus picks its ServiceMonitors.
  labels: {}

oidc:
  issuer: ""
  clientId: ""
  # A Secret with the client's secret. None for a public client.
  existingSecret: ""
  key: client-secret
  # Such as {sre: admin, shop: {role: operator, team: shop}, qa: {role: viewer, namespaces: ["test-*"]}}.
  groups: {}

rbac:
  create: true
  # Each also needs its key on the cluster in `config`: `logs: true`, or `kubelet_stats: true`.
  # Whoever may get pods/log can read all that any container prints.
  logs: false
  # Whoever may get nodes/proxy can also run commands in any container.
  kubeletStats: false
  # kubevitals asks only for their metadata, but whoever may list ConfigMaps can read their data.
  configMaps: false
  # Custom resources that it may read, such as certificates.cert-manager.io. Those that own pods are then read.
  # Any other also needs its name in `custom_resources`, in `config`.
  customResources: []

serviceAccount:
  # For a cloud's workload identity.
  annotations: {}

# `podLabels`, `volumes` and `volumeMounts` of `worker` also apply to the single pod.
web:
  replicas: 2
  resources: {requests: {cpu: 100m, memory: 384Mi}, limits: {memory: 2Gi}}
worker:
  replicas: 2
  resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 4Gi}}
  podLabels: {}
  # For the kubeconfigs of other clusters.
  volumes: []
  volumeMounts: []
mailer:
  replicas: 1
  resources: {requests: {cpu: 50m, memory: 256Mi}, limits: {memory: 1Gi}}
beat:
  replicas: 1
  resources: {requests: {cpu: 20m, memory: 128Mi}, limits: {memory: 512Mi}}
single:
  resources: {requests: {cpu: 250m, memory: 1Gi}, limits: {memory: 4Gi}}

# Whether the platform picks the user ids. Default: yes, if the cluster has OpenShift's API.
openshift: null
priorityClassName: ""

# For every pod. `web`, `worker`, `mailer`, `beat`, `single`, `postgresql`, `redis` and `backup` each take these five too.
# Their labels and annotations are added to these, and their other values replace these.
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
# New pods start before the old ones stop, so a required anti-affinity needs a spare node.
affinity: {}
# For `web`, `worker`, `mailer` and `beat`, which each take it too. One with no `labelSelector` gets that of its pods.
# Default: over nodes and zones, as far as there is room.
topologySpreadConstraints: []

disruptionBudgets:
  # A drain then takes the pods of a process one at a time. There is no budget for one replica, or before Kubernetes 1.27.
  enabled: true
