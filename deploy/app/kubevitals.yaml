# See docs/configuration.md. A webhook's address is a secret: with one, mount this file from a Secret instead.
clusters:
  - name: this-cluster
    in_cluster: true
