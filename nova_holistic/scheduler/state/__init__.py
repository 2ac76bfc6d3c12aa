"""The CloudState port over Nova: where servers and hosts are now."""
