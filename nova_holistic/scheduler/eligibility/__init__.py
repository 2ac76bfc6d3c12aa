"""Which hosts a server may use, whatever their load. The planning tools ask this."""
