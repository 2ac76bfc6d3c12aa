"""Datalog policies in the scheduler: where they come from, and what they see."""
