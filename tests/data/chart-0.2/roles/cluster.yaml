# Exactly what a poll asks for: no Secrets, no ConfigMaps, no logs and no writes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubevitals
rules:
  - apiGroups: [""]
    resources: [nodes, pods, events, resourcequotas, namespaces, services, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets, daemonsets, controllerrevisions]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments, storageclasses]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list, watch]
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
  # Its uid tells a cluster from one rebuilt at the same address.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-node-lease]
    verbs: [get]
  - nonResourceURLs: [/version, /apis/metrics.k8s.io]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubevitals
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubevitals}
subjects:
  - {kind: ServiceAccount, name: kubevitals, namespace: kubevitals}
