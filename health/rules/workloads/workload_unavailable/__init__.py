"""`workload-unavailable`, with the helpers that only it uses."""
