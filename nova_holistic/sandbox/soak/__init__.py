"""The soak: many operations at once, under faults, and a checker of the result."""
