"""What a poll reads from a cluster: lists, watches, logs and usage."""
