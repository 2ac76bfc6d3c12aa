"""A worker's in-memory index of a large cloud. It may be stale, so it only advises."""
