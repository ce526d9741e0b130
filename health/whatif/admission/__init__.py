"""What the API server does with a new pod before it is stored: one module for each step that may refuse it."""
