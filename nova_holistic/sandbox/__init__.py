"""A real OpenStack control plane on loopback, with fake hypervisors."""
