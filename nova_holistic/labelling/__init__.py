"""Making the aggregates match a list of hosts."""
