"""From a kubeconfig to an API server's answer: credentials, TLS, proxies and requests."""
