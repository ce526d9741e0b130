# The only pods with a token. A stalled worker exits by itself, so it needs no liveness probe.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      serviceAccountName: kubevitals
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: worker}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: kubevitals
          args: [worker, --queue, polls]
          # It holds every cluster in memory; see docs/performance.md.
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 4Gi}
          readinessProbe:
            exec:
              command: [kubevitals, doctor, broker, polls]
            periodSeconds: 60
            timeoutSeconds: 50
