"""Turns a Problem into a Plan, with a Refusal for each request left out."""
