"""Time, throughput and memory, on realistic clouds."""
