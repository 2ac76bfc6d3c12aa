"""The database of patterns and their holds."""
