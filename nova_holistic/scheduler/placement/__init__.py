"""Reading Placement, claiming in it, and undoing claims."""
