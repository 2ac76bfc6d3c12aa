"""Measures how many Heat templates are read, and checks them with Heat's own engine."""
