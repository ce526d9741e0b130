# The defaults of values.yaml that 0.2 lacked, for `helm upgrade --reuse-values`. A test keeps the two equal.
postgresql:
  resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 2Gi}}
redis:
  resources: {requests: {cpu: 20m, memory: 32Mi}, limits: {memory: 256Mi}}
backup:
  enabled: true
  schedule: "17 2 * * *"
  keep: 7
  size: 10Gi
  resources: {requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 512Mi}}
rbac: {configMaps: false}
networkPolicy: {enabled: true}
serviceMonitor: {enabled: false, key: token, interval: 30s}
disruptionBudgets: {enabled: true}
