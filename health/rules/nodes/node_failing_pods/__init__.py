"""`node-failing-pods`, with the helpers that only it uses."""
