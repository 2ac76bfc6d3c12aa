"""Whole applications: read, placed as one, and rendered for Heat."""
