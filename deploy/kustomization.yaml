# kubevitals in the cluster that it watches. Create the Secret `kubevitals` first; see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac
  - app
# Build the Dockerfile, push the image, and name it here.
images:
  - {name: kubevitals, newName: kubevitals, newTag: 0.3.0}
