{{- include "kubevitals.fillValues" . }}
{{- if and (eq .Values.mode "split") (not .Values.postgresql.existingSecret) }}
{{- $name := include "kubevitals.name" . }}
{{- $labels := include "kubevitals.labels" (list . "postgresql") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-postgresql
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata: {{- include "kubevitals.podMetadata" (list . "postgresql" .Values.postgresql) | nindent 6 }}
    spec:
      {{- include "kubevitals.pod" (list . .Values.postgresql 70) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: postgresql
          image: {{ quote .Values.postgresql.image }}
          env:
            - {name: POSTGRES_USER, value: kubevitals}
            # A folder of its own, since it must own the folder and a volume's root belongs to root.
            - {name: PGDATA, value: /data/postgresql}
            {{- include "kubevitals.fromSecret" (list "POSTGRES_PASSWORD" (include "kubevitals.secret" .) "POSTGRES_PASSWORD") | nindent 12 }}
          resources: {{ toJson .Values.postgresql.resources }}
          readinessProbe: {exec: {command: [pg_isready, --host, 127.0.0.1, --username, kubevitals]}, timeoutSeconds: 5}
          {{- include "kubevitals.restricted" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: sockets, mountPath: /var/run/postgresql}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: {{ $name }}-data}}
        - {name: tmp, emptyDir: {}}
        - {name: sockets, emptyDir: {}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
---
{{ include "kubevitals.service" (list . "postgresql" 5432) }}
{{- end }}
