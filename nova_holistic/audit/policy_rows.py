"""A policy's error or warning in words, for a reader who does not know the policy."""

from nova_holistic.policy.evaluator import PolicyRow, plain
from nova_holistic.policy.program import Values
from nova_holistic.policy.syntax import Constant, Variable
from nova_holistic.snapshot.state import SnapshotState


def in_words(state: SnapshotState, row: PolicyRow, values: Values) -> str:
    """Such as "An error for server db-1, host h3." for ``error("6f1e...", "h3")``."""
    rules = row.output.table.rules
    terms = rules[0].head if rules else values
    parts = (
        _named(state, term.name if isinstance(term, Variable) else "", value)
        for term, value in zip(terms, values, strict=True)
    )
    about = f" for {', '.join(parts)}" if values else ""
    return f"{'An error' if row.is_error else 'A warning'}{about}."


def _named(state: SnapshotState, variable: str, value: Constant) -> str:
    """What the cloud knows the value as. Failing that, the policy's own word for it."""
    if isinstance(value, str):
        if state.facts.host(value) and variable != "server":
            return f"host {value}"
        if server := state.servers.get(value):
            return f"server {server.name}"
        if group := state.groups.get(value):
            return f"group {group.name}"
    return f"{variable} {plain(value)}".strip()
