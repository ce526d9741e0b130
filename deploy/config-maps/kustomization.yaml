# Opt-in. kubevitals asks only for metadata, but whoever may list ConfigMaps can read their data.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - cluster-role.yaml
