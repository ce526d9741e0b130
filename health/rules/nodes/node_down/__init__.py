"""`node-down`, with the helpers that only it uses."""
