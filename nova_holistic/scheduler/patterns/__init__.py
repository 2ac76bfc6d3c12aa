"""Planning patterns, holding their room, and handing it to their servers."""
