"""`pod-stuck-terminating`, with the helpers that only it uses."""
