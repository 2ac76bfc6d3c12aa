"""Where readings of measured use come from."""
