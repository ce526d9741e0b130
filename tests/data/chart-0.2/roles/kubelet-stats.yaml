apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubevitals-kubelet-stats
rules:
  - apiGroups: [""]
    resources: [nodes/proxy]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubevitals-kubelet-stats
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubevitals-kubelet-stats}
subjects:
  - {kind: ServiceAccount, name: kubevitals, namespace: kubevitals}
