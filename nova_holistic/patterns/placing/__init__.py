"""The rules and costs that tie the parts of a pattern together."""
