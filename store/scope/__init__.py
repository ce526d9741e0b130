"""What a reader who is limited to some clusters or namespaces may see."""
