"""Shadow mode: Nova decides and claims, and we report where we would differ."""
