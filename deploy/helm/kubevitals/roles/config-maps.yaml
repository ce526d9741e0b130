apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubevitals-config-maps
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubevitals-config-maps
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubevitals-config-maps}
subjects:
  - {kind: ServiceAccount, name: kubevitals, namespace: kubevitals}
