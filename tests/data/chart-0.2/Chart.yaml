apiVersion: v2
name: kubevitals
description: Says why Kubernetes nodes and pods are broken, and what is safe to do
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
