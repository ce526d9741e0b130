apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubevitals
resources:
  - web.yaml
  - worker.yaml
  - mailer.yaml
  - beat.yaml
  - redis.yaml
labels:
  - pairs: {app.kubernetes.io/name: kubevitals}
    includeSelectors: true
patches:
  - path: common.yaml
    target: {kind: Deployment, name: web|worker|mailer|beat}
configMapGenerator:
  - name: kubevitals
    files: [kubevitals.yaml]
    # Under a steady name, an edit reaches the running pods without restarting them.
    options: {disableNameSuffixHash: true}
