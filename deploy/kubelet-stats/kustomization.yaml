# Opt-in, for `kubelet_stats: true`. Whoever may get nodes/proxy can also run commands in any container.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - cluster-role.yaml
