# The nodes' heartbeats.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubevitals
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubevitals
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubevitals}
subjects:
  - {kind: ServiceAccount, name: kubevitals, namespace: kubevitals}
---
# The Leases that the scheduler and the controller manager renew. Those in other namespaces stay closed.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubevitals
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubevitals
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubevitals}
subjects:
  - {kind: ServiceAccount, name: kubevitals, namespace: kubevitals}
