"""`claim-unbound`, with the helpers that only it uses."""
