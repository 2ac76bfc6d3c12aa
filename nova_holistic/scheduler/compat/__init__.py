"""Everything that depends on Nova's private names or on its tables."""
