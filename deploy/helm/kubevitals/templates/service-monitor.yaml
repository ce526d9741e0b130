{{- include "kubevitals.fillValues" . }}
{{- with .Values.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "kubevitals.name" $ }}
  labels: {{ include "kubevitals.texts" (list .labels) }}
spec:
  selector:
    matchLabels: {{- include "kubevitals.labels" (list $ "web") | nindent 6 }}
  endpoints:
    - port: main
      path: /metrics
      interval: {{ quote .interval }}
      authorization:
        credentials:
          name: {{ required "serviceMonitor.existingSecret is needed: /metrics takes a token from `kubevitals token create`" .existingSecret | quote }}
          key: {{ quote .key }}
{{- end }}
{{- end }}
