# yaml-language-server: $schema=kubevitals.schema.json
# Copy this to kubevitals.yaml and keep what you need: every key is optional. See docs/configuration.md.

clusters:
  - name: prod
    context: prod-admin
    rules:
      node-down: {thresholds: {lease_silent: 45s}}
  - name: staging
    kubeconfig: ~/.kube/staging
    rules:
      node-down: {severity: warning}

poll_interval: 10s

rules:
  node-outdated: {enabled: false}

namespaces:
  sandbox:
    rules:
      container-failing: {severity: info}
  "preview-*": {max_severity: info}

# What each node should set aside for the system: 255Mi, and 11Mi for each pod that it may run.
reservations:
  memory: {base: 255Mi, per_pod: 11Mi}

# What your own tools put on nodes: the status of a condition that means a fault, and taints that mean "going down now".
nodes:
  problem_conditions: {RaidDegraded: true, FabricReady: false}
  removal_taints: [example.com/powering-off]

alerts:
  wait: 30s
  repeat_every: 4h
  heartbeat_url: "${HEARTBEAT_URL}"
  routes:
    # A Namespace's label `team` says whose it is.
    - name: teams
      match: {team: "*"}
      to: "{team}@example.com"
      digest: true
      review: true
    - name: platform
      exclude: {team: "*"}
      to: platform@example.com
      hours: {days: mon-fri, from: "08:00", to: "18:00", zone: Europe/Berlin}
    - name: on-call
      match: {cluster: prod, severity: critical}
      exclude: {namespace_labels: {env: dev}}
      pagerduty: {routing_key: "${PAGERDUTY_KEY}"}

retention:
  objects: 7d
  findings: 90d
