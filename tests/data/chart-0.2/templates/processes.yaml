{{- $name := include "kubevitals.name" . }}
{{- $isSingle := eq .Values.mode "single" }}
{{- $processes := dict
  "web" (list "web" "--host" "0.0.0.0")
  "worker" (list "worker" "--queue" "polls")
  "mailer" (list "worker" "--queue" "mail" "--threads" "4")
  "beat" (list "beat") }}
{{- if $isSingle }}{{ $processes = dict "web" (list "run" "--host" "0.0.0.0") }}{{ end }}
{{- $checks := dict "worker" "polls" "mailer" "alerts" "beat" "broker" }}
{{- range $component, $arguments := $processes }}
{{- $own := get $.Values ($isSingle | ternary "single" $component) }}
{{- $polls := or $isSingle (eq $component "worker") }}
{{- $labels := include "kubevitals.labels" (list $ $component) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-{{ $component }}
spec:
  replicas: {{ dig "replicas" 1 $own }}
  # No old process may go on beside a database that has been migrated.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
        {{- if and $polls $.Values.worker.podLabels }}{{ toYaml $.Values.worker.podLabels | nindent 8 }}{{ end }}
    spec:
      {{- include "kubevitals.pod" (list $ 10001) | nindent 6 }}
      {{- if $polls }}
      serviceAccountName: {{ $name }}
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      {{- if eq $component "beat" }}
      # There is only ever one beat, so it migrates the database. The other pods exit until that is done.
      initContainers:
        - name: migrate
          image: {{ include "kubevitals.image" $ }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [migrate]
          resources: {{ toJson $own.resources }}
          {{- include "kubevitals.environment" $ | nindent 10 }}
          {{- include "kubevitals.restricted" $ | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      {{- end }}
      containers:
        - name: kubevitals
          image: {{ include "kubevitals.image" $ }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: {{ toJson $arguments }}
          resources: {{ toJson $own.resources }}
          {{- include "kubevitals.environment" $ | nindent 10 }}
          {{- include "kubevitals.restricted" $ | nindent 10 }}
          {{- if eq $component "web" }}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 20, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 10}
          {{- else }}
          readinessProbe:
            exec: {command: [kubevitals, doctor, {{ get $checks $component }}]}
            periodSeconds: 60
            timeoutSeconds: 50
          {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/kubevitals, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- with $.Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
            {{- if $isSingle }}
            - {name: data, mountPath: /data}
            {{- end }}
            {{- if and $polls $.Values.worker.volumeMounts }}{{ toYaml $.Values.worker.volumeMounts | nindent 12 }}{{ end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
        {{- with $.Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
        {{- if $isSingle }}
        - {name: data, persistentVolumeClaim: {claimName: {{ $name }}-data}}
        {{- end }}
        {{- if and $polls $.Values.worker.volumes }}{{ toYaml $.Values.worker.volumes | nindent 8 }}{{ end }}
{{- end }}
---
{{ include "kubevitals.service" (list . "web" 8000) }}
