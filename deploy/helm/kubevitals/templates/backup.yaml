{{- /* Takes the root and the name of a script, which is also the component. */}}
{{- define "kubevitals.databaseJob" -}}
{{- $root := first . }}
{{- $name := include "kubevitals.name" $root }}
{{- $backup := $root.Values.backup -}}
backoffLimit: {{ eq (last .) "restore" | ternary 0 3 }}
# One that hangs would hold back all later backups.
activeDeadlineSeconds: 21600
template:
  metadata: {{- include "kubevitals.podMetadata" (append . $backup) | nindent 4 }}
  spec:
    {{- include "kubevitals.pod" (list $root $backup 70) | nindent 4 }}
    automountServiceAccountToken: false
    restartPolicy: Never
    containers:
      - name: {{ last . }}
        image: {{ quote $root.Values.postgresql.image }}
        command: [sh, -c, {{ $root.Files.Get (printf "scripts/%s.sh" (last .)) | toJson }}]
        env:
          - {name: PGHOST, value: {{ $name }}-postgresql}
          - {name: PGUSER, value: kubevitals}
          - {name: KEEP, value: {{ int $backup.keep | quote }}}
          {{- include "kubevitals.fromSecret" (list "PGPASSWORD" (include "kubevitals.secret" $root) "POSTGRES_PASSWORD") | nindent 10 }}
        resources: {{ toJson $backup.resources }}
        {{- include "kubevitals.restricted" $root | nindent 8 }}
        volumeMounts:
          - {name: backups, mountPath: /backups}
    volumes:
      - {name: backups, persistentVolumeClaim: {claimName: {{ $backup.existingClaim | default (print $name "-backups") | quote }}}}
{{- end }}

{{- include "kubevitals.fillValues" . }}
{{- $backup := .Values.backup }}
{{- if and $backup.enabled (eq .Values.mode "split") (not .Values.postgresql.existingSecret) }}
{{- /* A CronJob's name has at most 52 characters. */}}
{{- $name := include "kubevitals.name" . | trunc 44 | trimSuffix "-" }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}-backup
spec:
  schedule: {{ quote $backup.schedule }}
  suspend: {{ .Values.stopped | default false }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec: {{- include "kubevitals.databaseJob" (list . "backup") | nindent 6 }}
---
# It never runs by itself. A restore is a Job that is made from it.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}-restore
spec:
  schedule: "@yearly"
  suspend: true
  jobTemplate:
    spec: {{- include "kubevitals.databaseJob" (list . "restore") | nindent 6 }}
{{- if not $backup.existingClaim }}
---
{{ include "kubevitals.claim" (list . "backups" $backup.size ($backup.storageClass | default .Values.persistence.storageClass)) }}
{{- $job := include "kubevitals.databaseJob" (list . "volume") }}
---
# Most volumes are made only once a pod needs them, and `helm --wait` waits for that. This makes no backup, which would
# hold up the migration, and push an older one out at each change of the pods' values.
apiVersion: batch/v1
kind: Job
metadata:
  # A Job can't be changed, so other settings make another.
  name: {{ $name }}-volume-{{ sha256sum $job | trunc 8 }}
spec: {{- $job | nindent 2 }}
{{- end }}
{{- end }}
