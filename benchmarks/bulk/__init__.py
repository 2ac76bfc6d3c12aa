"""A control plane whose hosts and servers are only rows, for benchmarks and tests."""
