{{- if or (eq .Values.mode "single") (not .Values.postgresql.existingSecret) }}
{{ include "kubevitals.claim" (list . "data" .Values.persistence.size .Values.persistence.storageClass) }}
{{- end }}
