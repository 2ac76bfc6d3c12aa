"""A cloud as a file: reading it, writing it, and trying placements on it."""
