apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubevitals-logs
rules:
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubevitals-logs
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubevitals-logs}
subjects:
  - {kind: ServiceAccount, name: kubevitals, namespace: kubevitals}
