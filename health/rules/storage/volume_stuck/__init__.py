"""`volume-stuck`, with the helpers that only it uses."""
