"""`container-failing`, with the helpers that only it uses."""
