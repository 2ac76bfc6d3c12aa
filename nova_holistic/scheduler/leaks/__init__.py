"""Freeing the claims that Nova will never use, such as those of a killed worker."""
