"""Choosing the few hosts of a large cloud that the solver sees, using arrays."""
