"""A scheduler for OpenStack Nova that places whole server groups."""
