"""When workloads and nodes were down, and which incident that belongs to."""
