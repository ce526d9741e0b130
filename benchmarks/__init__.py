"""Benchmarks. Each compares with a peer measured in the same run; see docs/performance.md."""
