"""The constraints that ship with the scheduler, one plugin a file."""
