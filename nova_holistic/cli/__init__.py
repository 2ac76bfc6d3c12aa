"""The operator's command, ``nova-holistic``."""
