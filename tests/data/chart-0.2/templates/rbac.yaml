{{- $account := include "kubevitals.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
{{- if .Values.rbac.create }}
{{- /* roles/ holds copies of the kustomize files, which a test keeps equal. */}}
{{- $wanted := dict "cluster" true "leases" true "logs" .Values.rbac.logs "kubelet-stats" .Values.rbac.kubeletStats }}
{{- range $file, $isWanted := $wanted }}
{{- range $isWanted | ternary (splitList "\n---\n" ($.Files.Get (printf "roles/%s.yaml" $file))) list }}
{{- $object := fromYaml . }}
{{- $name := printf "%s-%s-%s" $account $.Release.Namespace $file }}
{{- $_ := set $object.metadata "name" $name }}
{{- if $object.roleRef }}
  {{- $_ := set $object.roleRef "name" $name }}
  {{- $_ := set $object "subjects" (list (dict "kind" "ServiceAccount" "name" $account "namespace" $.Release.Namespace)) }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- end }}
