"""One module for each command. It has `add_arguments(parser)`, and `run(arguments)`, which returns the exit code."""
