"""A running cloud, through its public APIs."""
