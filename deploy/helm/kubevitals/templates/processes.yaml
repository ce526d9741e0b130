{{- include "kubevitals.fillValues" . }}
{{- $name := include "kubevitals.name" . }}
{{- $isSingle := eq .Values.mode "single" }}
{{- $processes := dict
  "web" (list "web" "--host" "0.0.0.0")
  "worker" (list "worker" "--queue" "polls")
  "mailer" (list "worker" "--queue" "mail" "--threads" "4")
  "beat" (list "beat") }}
{{- if $isSingle }}{{ $processes = dict "web" (list "run" "--host" "0.0.0.0") }}{{ end }}
{{- $checks := dict "worker" (list "polls") "mailer" (list "alerts") "beat" list }}
{{- $spread := list (dict "topologyKey" "kubernetes.io/hostname") (dict "topologyKey" "topology.kubernetes.io/zone") }}
{{- range $component, $arguments := $processes }}
{{- $own := get $.Values ($isSingle | ternary "single" $component) }}
{{- $polls := or $isSingle (eq $component "worker") }}
{{- if $isSingle }}{{ $own = merge (deepCopy $own) (pick $.Values.worker "podLabels") }}{{ end }}
{{- $replicas := dig "replicas" 1 $own | int }}
{{- $labels := include "kubevitals.labels" (list $ $component) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-{{ $component }}
spec:
  replicas: {{ if $.Values.stopped }}0{{ else }}{{ $replicas }}{{ end }}
  {{- if $isSingle }}
  # Only one pod can have the volume.
  strategy: {type: Recreate}
  {{- else }}
  # An old pod goes only once a new one works. All new ones start at once, so that two releases overlap only briefly.
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}}
  # A worker's probe also passes on the work of the others, so one that exits as it starts must not count.
  minReadySeconds: 15
  {{- end }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata: {{- include "kubevitals.podMetadata" (list $ $component $own) | nindent 6 }}
    spec:
      {{- include "kubevitals.pod" (list $ $own 10001) | nindent 6 }}
      {{- if $polls }}
      serviceAccountName: {{ $name }}
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      {{- /* Of one version, or the new pods would be spread around old ones that are about to go. */}}
      {{- $ownPods := dict "labelSelector" (dict "matchLabels" (fromYaml $labels)) "matchLabelKeys" (list "pod-template-hash") }}
      topologySpreadConstraints:
        {{- range $own.topologySpreadConstraints | default $.Values.topologySpreadConstraints | default $spread }}
        {{- $usual := dict "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" }}
        - {{ merge (deepCopy .) $usual (hasKey . "labelSelector" | ternary dict $ownPods) | toJson }}
        {{- end }}
      {{- if not $isSingle }}
      # The first pod migrates the database, and the others wait for it.
      initContainers:
        - name: migrate
          image: {{ include "kubevitals.image" $ }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [migrate]
          resources: {{ toJson $own.resources }}
          {{- include "kubevitals.environment" $ | nindent 10 }}
          {{- include "kubevitals.restricted" $ | nindent 10 }}
          volumeMounts:
            # So that settings which the new release can't read stop it before it migrates.
            - {name: config, mountPath: /etc/kubevitals, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- with $.Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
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
          {{- if not $isSingle }}
          # Requests keep coming until each proxy has learnt that the pod is going.
          lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
          {{- end }}
          {{- else }}
          readinessProbe:
            # Without `broker`, a new pod that can't reach Redis would pass on the work of the old ones, and replace them.
            exec: {command: {{ concat (list "kubevitals" "doctor" "broker") (get $checks $component) | toJson }}}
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
{{- /* A budget for one replica would either block every drain or do nothing. Before 1.27, pods that are not ready would block it. */}}
{{- if and $.Values.disruptionBudgets.enabled (gt $replicas 1) (semverCompare ">=1.27.0-0" $.Capabilities.KubeVersion.Version) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-{{ $component }}
spec:
  maxUnavailable: 1
  # While the database is away no pod is ready, which must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $labels | nindent 6 }}
{{- end }}
{{- end }}
---
{{ include "kubevitals.service" (list . "web" 8000) }}
