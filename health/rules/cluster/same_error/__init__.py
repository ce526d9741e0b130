"""`same-error`."""
