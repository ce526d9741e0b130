"""What kubelets, runtimes, the scheduler and programs say, parsed into typed facts. One parser for each."""
