"""`quota-exhausted`, with the helpers that only it uses."""
