"""`resource-unhealthy`."""
