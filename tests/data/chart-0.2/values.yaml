# `split` runs each process in pods of its own. `single` runs all in one pod, with SQLite on a volume, for a trial.
mode: split

image:
  repository: kubevitals
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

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
# For every process, such as for a secret that `config` names as ${file:PATH}.
volumes: []
volumeMounts: []

# A Secret with SECRET_KEY, and with POSTGRES_PASSWORD and REDIS_PASSWORD for bundled servers. Without it the chart
# makes one and keeps it. Tools that only render the chart, such as Argo CD, need this.
existingSecret: ""

postgresql:
  # A Secret with the URL of your own server. Without it, one is bundled, with no backups or replicas.
  existingSecret: ""
  key: DATABASE_URL
  image: postgres:17-alpine
redis:
  # As for `postgresql`.
  existingSecret: ""
  key: REDIS_URL
  image: redis:7-alpine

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

oidc:
  issuer: ""
  clientId: ""
  # A Secret with the client's secret. None for a public client.
  existingSecret: ""
  key: client-secret
  # Such as {sre: admin, shop: {role: operator, namespaces: ["shop-*"]}}.
  groups: {}

rbac:
  create: true
  # Each also needs its key on the cluster in `config`: `logs: true`, or `kubelet_stats: true`.
  # Whoever may get pods/log can read all that any container prints.
  logs: false
  # Whoever may get nodes/proxy can also run commands in any container.
  kubeletStats: false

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
  resources: {requests: {cpu: 50m, memory: 256Mi}, limits: {memory: 1Gi}}
beat:
  resources: {requests: {cpu: 20m, memory: 128Mi}, limits: {memory: 512Mi}}
single:
  resources: {requests: {cpu: 250m, memory: 1Gi}, limits: {memory: 4Gi}}

# Whether the platform picks the user ids. Default: yes, if the cluster has OpenShift's API.
openshift: null
nodeSelector: {}
tolerations: []
priorityClassName: ""
