# A worker of its own, so that slow polls can't delay mail.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mailer
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: mailer}
  template:
    metadata:
      labels: {app.kubernetes.io/component: mailer}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: kubevitals
          args: [worker, --queue, mail, --threads, "4"]
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 1Gi}
          readinessProbe:
            exec:
              command: [kubevitals, doctor, broker, alerts]
            periodSeconds: 60
            timeoutSeconds: 50
