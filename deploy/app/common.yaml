# Merged into the Deployments web, worker, mailer and beat.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  # An old pod goes only once a new one works. All new ones start at once, so that two releases overlap only briefly.
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}}
  minReadySeconds: 15
  template:
    spec:
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: kubevitals
          image: kubevitals
          envFrom: &secret
            - secretRef: {name: kubevitals}
          env: &variables
            - {name: REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0"}
            # Without it, each pod would make up a key of its own.
            - name: SECRET_KEY
              valueFrom:
                secretKeyRef: {name: kubevitals, key: SECRET_KEY}
            # Without it, each pod would start a SQLite database of its own.
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef: {name: kubevitals, key: DATABASE_URL}
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: config, mountPath: /etc/kubevitals, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      # The first pod migrates the database, and the others wait for it.
      initContainers:
        - name: migrate
          image: kubevitals
          args: [migrate]
          envFrom: *secret
          env: *variables
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext: *restricted
          volumeMounts: *mounts
      volumes:
        - name: config
          configMap: {name: kubevitals}
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
