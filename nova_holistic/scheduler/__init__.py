"""The adapter between Nova and the solver."""
