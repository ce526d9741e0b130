# There is only ever one, so it also migrates the database. The other pods exit until that is done.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: beat
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/component: beat}
  template:
    metadata:
      labels: {app.kubernetes.io/component: beat}
    spec:
      automountServiceAccountToken: false
      initContainers:
        - name: migrate
          image: kubevitals
          args: [migrate]
          envFrom:
            - secretRef: {name: kubevitals}
          resources: &resources
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: kubevitals
          args: [beat]
          resources: *resources
          readinessProbe:
            exec:
              command: [kubevitals, doctor, broker]
            periodSeconds: 60
            timeoutSeconds: 50
