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
{{- /* Any cluster has one of these two. The first needs only rights in the release's namespace. */}}
{{- if not (or $earlier (lookup "v1" "ServiceAccount" .Release.Namespace "default") (lookup "v1" "Namespace" "" "default")) }}
{{- fail (print
  "Set existingSecret to the name of a Secret with the keys SECRET_KEY, POSTGRES_PASSWORD and REDIS_PASSWORD. "
  "The chart is being rendered with no cluster to ask, as Argo CD and `helm template` do, "
  "so it would make new passwords each time, and lock kubevitals out of its database.") }}
{{- end }}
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
