{{- include "kubevitals.fillValues" . }}
{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $name := include "kubevitals.name" $ }}
{{- $ours := dict "matchLabels" (omit (include "kubevitals.labels" (list $ "any") | fromYaml) "app.kubernetes.io/component") }}
# Neither names a port for what comes in, because a service mesh may bring it to one of its own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
spec:
  podSelector: {{ toJson $ours }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
    - from: [{podSelector: {{ toJson $ours }}}]
  {{- with .egress }}
  egress:
    # DNS at any address, since it may be a cache on the node. OpenShift's listens on 5353.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}, {port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]
    - to: [{podSelector: {{ toJson $ours }}}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-web
spec:
  podSelector:
    matchLabels: {{- include "kubevitals.labels" (list $ "web") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - {{ if .webFrom }}from: {{ toJson .webFrom }}{{ else }}{}{{ end }}
{{- end }}
{{- end }}
