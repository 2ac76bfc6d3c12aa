"""Emptying every host once, in waves, so that each can be patched."""
