"""The list of Nova's tests that are tied to the internals of its own scheduler."""

from pathlib import Path

FILE = Path(__file__).with_name("expected_failures.txt")


def read():
    """Each test's reason. Names stand above the indented reason that they share."""
    reasons = {}
    for entry in filter(None, FILE.read_text().strip().split("\n\n")):
        lines = entry.splitlines()
        names = [line for line in lines if not line.startswith(" ")]
        reason = " ".join(line.strip() for line in lines if line.startswith(" "))
        if not reason:
            raise ValueError(f"{FILE.name} gives no reason for {names[0]}")
        reasons.update(dict.fromkeys(names, reason))
    return reasons
