"""What a pod needs outside itself: the Services that it calls, DNS, its configuration and room on its volumes."""
