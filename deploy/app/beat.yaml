apiVersion: apps/v1
kind: Deployment
metadata:
  name: beat
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: beat}
  template:
    metadata:
      labels: {app.kubernetes.io/component: beat}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: kubevitals
          args: [beat]
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 512Mi}
          readinessProbe:
            exec:
              command: [kubevitals, doctor, broker]
            periodSeconds: 60
            timeoutSeconds: 50
