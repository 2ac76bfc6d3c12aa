"""The scheduling cycle. It knows nothing of Nova, and reaches a cloud through ports."""
