# Merged into the Deployments web, worker, mailer and beat.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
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
          envFrom:
            - secretRef: {name: kubevitals}
          env:
            - {name: REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0"}
            # Without it, each pod would make up a key of its own.
            - name: SECRET_KEY
              valueFrom:
                secretKeyRef: {name: kubevitals, key: SECRET_KEY}
            # Without it, each pod would start a SQLite database of its own.
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef: {name: kubevitals, key: DATABASE_URL}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/kubevitals, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: kubevitals}
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
