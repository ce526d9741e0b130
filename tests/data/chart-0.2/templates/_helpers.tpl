{{- define "kubevitals.name" -}}
{{ ternary .Release.Name (printf "%s-kubevitals" .Release.Name) (contains "kubevitals" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "kubevitals.secret" -}}
{{ .Values.existingSecret | default (include "kubevitals.name" .) }}
{{- end }}

{{- define "kubevitals.image" -}}
{{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
{{- end }}

{{/* Takes the root and a component. */}}
{{- define "kubevitals.labels" -}}
app.kubernetes.io/name: kubevitals
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes the root and the user id for a platform that picks none. */}}
{{- define "kubevitals.pod" -}}
{{- $root := first . }}
{{- $values := $root.Values }}
{{- $openshift := $root.Capabilities.APIVersions.Has "security.openshift.io/v1" }}
{{- if kindIs "bool" $values.openshift }}{{ $openshift = $values.openshift }}{{ end -}}
enableServiceLinks: false
imagePullSecrets: {{ toJson $values.image.pullSecrets }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
priorityClassName: {{ quote $values.priorityClassName }}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- if not $openshift }}
  runAsUser: {{ last . }}
  runAsGroup: {{ last . }}
  fsGroup: {{ last . }}
  fsGroupChangePolicy: OnRootMismatch
  {{- end }}
{{- end }}

{{- define "kubevitals.restricted" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes a variable, a Secret and its key. */}}
{{- define "kubevitals.fromSecret" -}}
- name: {{ index . 0 }}
  valueFrom:
    secretKeyRef: {name: {{ index . 1 | quote }}, key: {{ index . 2 | quote }}}
{{- end }}

{{- define "kubevitals.environment" -}}
{{- $name := include "kubevitals.name" . }}
{{- $secret := include "kubevitals.secret" . }}
{{- $plain := dict "KUBEVITALS_ALERT_TO" (join "," .Values.alertTo) }}
{{- with .Values.ingress }}
  {{- if .host }}
    {{- $_ := set $plain "KUBEVITALS_BASE_URL" (printf "%s://%s" (empty .tlsSecret | ternary "http" "https") .host) }}
    {{- $_ := set $plain "KUBEVITALS_PROXY_COUNT" "1" }}
  {{- end }}
{{- end }}
{{- with .Values.baseUrl }}{{ $_ := set $plain "KUBEVITALS_BASE_URL" . }}{{ end }}
{{- with .Values.oidc }}
  {{- if .issuer }}
    {{- $_ := set $plain "KUBEVITALS_OIDC_ISSUER" .issuer }}
    {{- $_ := set $plain "KUBEVITALS_OIDC_CLIENT_ID" (required "oidc.clientId is needed with oidc.issuer" .clientId) }}
    {{- if not .groups }}{{ fail "oidc.groups is needed with oidc.issuer" }}{{ end }}
    {{- $_ := set $plain "KUBEVITALS_OIDC_GROUPS" (toJson .groups) }}
  {{- end }}
{{- end }}
{{- if eq .Values.mode "single" }}{{ $_ := set $plain "KUBEVITALS_DATA_DIR" "/data/kubevitals" }}{{ end -}}
envFrom:
  {{- range .Values.envFromSecrets }}
  - secretRef: {name: {{ quote . }}}
  {{- end }}
env:
  {{- range $variable, $value := mergeOverwrite $plain .Values.env }}
  {{- with toString $value }}
  - {name: {{ quote $variable }}, value: {{ quote . }}}
  {{- end }}
  {{- end }}
  {{- include "kubevitals.fromSecret" (list "SECRET_KEY" $secret "SECRET_KEY") | nindent 2 }}
  {{- with .Values.oidc.existingSecret }}
  {{- include "kubevitals.fromSecret" (list "KUBEVITALS_OIDC_CLIENT_SECRET" . $.Values.oidc.key) | nindent 2 }}
  {{- end }}
  {{- if .Values.postgresql.existingSecret }}
  {{- include "kubevitals.fromSecret" (list "DATABASE_URL" .Values.postgresql.existingSecret .Values.postgresql.key) | nindent 2 }}
  {{- else if eq .Values.mode "split" }}
  {{- include "kubevitals.fromSecret" (list "PGPASSWORD" $secret "POSTGRES_PASSWORD") | nindent 2 }}
  - {name: DATABASE_URL, value: "postgres://kubevitals@{{ $name }}-postgresql/kubevitals"}
  {{- end }}
  {{- if .Values.redis.existingSecret }}
  {{- include "kubevitals.fromSecret" (list "REDIS_URL" .Values.redis.existingSecret .Values.redis.key) | nindent 2 }}
  {{- else if eq .Values.mode "split" }}
  {{- include "kubevitals.fromSecret" (list "REDIS_PASSWORD" $secret "REDIS_PASSWORD") | nindent 2 }}
  - {name: REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@{{ $name }}-redis:6379/0"}
  {{- end }}
{{- end }}

{{/* Takes the root, a component and its port. */}}
{{- define "kubevitals.service" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "kubevitals.name" (first .) }}-{{ index . 1 }}
spec:
  selector: {{- include "kubevitals.labels" (initial .) | nindent 4 }}
  ports:
    - {name: main, port: {{ last . }}}
{{- end }}
