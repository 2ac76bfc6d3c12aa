"""nova-holistic-api. It imports no Nova: every answer comes from a scheduler."""
