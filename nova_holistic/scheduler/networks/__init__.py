"""Routed networks, read from Neutron: the NetworkState port over a running cloud."""
