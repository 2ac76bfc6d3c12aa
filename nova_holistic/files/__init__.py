"""Reading the files that people write: YAML, JSON, CSV and xlsx."""
