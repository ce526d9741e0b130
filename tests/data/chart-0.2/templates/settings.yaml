{{- $name := include "kubevitals.name" . }}
# Under a steady name, an edit reaches the running pods without restarting them.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
data:
  kubevitals.yaml: {{ toYaml .Values.config | quote }}
{{- if not .Values.existingSecret }}
{{- $earlier := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  # The volume outlives the release, and is of no use without its password.
  annotations: {helm.sh/resource-policy: keep}
data:
  {{- range list "SECRET_KEY" "POSTGRES_PASSWORD" "REDIS_PASSWORD" }}
  {{ . }}: {{ get $earlier . | default (randAlphaNum 64 | b64enc) | quote }}
  {{- end }}
{{- end }}
