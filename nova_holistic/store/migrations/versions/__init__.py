"""One revision a file. A released one never changes."""
