"""`pod-evicted`, with the helpers that only it uses."""
