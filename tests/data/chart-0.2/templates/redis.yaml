{{- if and (eq .Values.mode "split") (not .Values.redis.existingSecret) }}
{{- $labels := include "kubevitals.labels" (list . "redis") }}
# It holds only nudges to the workers, so it saves nothing.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "kubevitals.name" . }}-redis
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "kubevitals.pod" (list . 10001) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: redis
          image: {{ quote .Values.redis.image }}
          command: [redis-server, --save, "", --requirepass, $(REDIS_PASSWORD)]
          env:
            {{- include "kubevitals.fromSecret" (list "REDIS_PASSWORD" (include "kubevitals.secret" .) "REDIS_PASSWORD") | nindent 12 }}
          resources: {requests: {cpu: 20m, memory: 32Mi}, limits: {memory: 256Mi}}
          readinessProbe: {tcpSocket: {port: 6379}}
          livenessProbe: {tcpSocket: {port: 6379}}
          {{- include "kubevitals.restricted" . | nindent 10 }}
---
{{ include "kubevitals.service" (list . "redis" 6379) }}
{{- end }}
