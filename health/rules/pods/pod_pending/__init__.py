"""`pod-pending`, with the helpers that only it uses."""
