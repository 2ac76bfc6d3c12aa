"""Ports with guaranteed bandwidth or packet rate, which Placement allocates."""
