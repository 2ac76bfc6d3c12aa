"""The tables that the schedulers share."""
