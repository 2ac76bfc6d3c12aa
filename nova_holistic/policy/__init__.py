"""Datalog policies: parsed, evaluated, and compiled into rows of a MILP."""
