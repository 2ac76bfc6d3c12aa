"""Checking the operator's levels and default rules."""

import re
from collections.abc import Iterable, Sequence

from nova_holistic.model import hints
from nova_holistic.model.errors import ConfigurationError
from nova_holistic.model.hosts import HOST, ZONE
from nova_holistic.model.inheritance import contradictions
from nova_holistic.model.rules import (
    NUMERIC_KEYS,
    POLICIES,
    PREFIX,
    Mode,
    Rule,
    RuleSource,
)
from nova_holistic.model.typos import fold

#: In a file that a user writes.
MOST_LEVELS = 20


def check_levels(levels: Sequence[str]) -> None:
    taken = {HOST, ZONE, hints.SIZE}
    for level in levels:
        if not re.fullmatch(r"[\w.-]{1,40}", level, re.ASCII) or fold(level) in taken:
            raise ConfigurationError(
                f"{level!r} cannot be in topology_levels. A level is up to 40 letters, "
                "digits, dots, dashes and underscores, is listed once, and is not "
                f"{HOST}, {ZONE} or {hints.SIZE}."
            )
        taken.add(fold(level))


def parse_default_rules(
    lines: Iterable[str], levels: Sequence[str]
) -> dict[Mode, tuple[Rule, ...]]:
    """Read ``POLICY: RULE, RULE...`` lines. Lines for one policy add up."""
    raw: dict[Mode, dict[str, list[str]]] = {}
    for line in (each for value in lines for each in value.splitlines()):
        if not line.strip():
            continue
        name, _, rules = line.partition(":")
        spelling = fold(name).replace("_", "-")
        if spelling not in POLICIES:
            raise ConfigurationError.unknown(
                "policy in default_rules", name.strip(), POLICIES
            )
        for rule in rules.strip(", ").split(","):
            key, _, value = rule.strip().partition("=")
            key = key if hints.is_ours(key) else f"{PREFIX}:{key}"
            raw.setdefault(Mode(spelling), {}).setdefault(key, []).append(value)
    return {policy: _rules(policy, keys, levels) for policy, keys in raw.items()}


def _rules(
    policy: Mode, raw: hints.RawHints, levels: Sequence[str]
) -> tuple[Rule, ...]:
    parsed = hints.parse(raw, levels, RuleSource.DEFAULT)
    errors = [*parsed.errors, *contradictions(parsed.rules, policy)]
    errors += [f"{each} is not a rule of a group." for each in parsed.references]
    if parsed.size:
        errors.append(f"{PREFIX}:{hints.SIZE} is not a rule of a group.")
    if errors:
        raise ConfigurationError(
            f"Invalid default_rules for {policy}: {errors[0]} "
            f"Valid levels: {', '.join(levels)}. Valid values: {', '.join(Mode)}. "
            f"Valid keys: {', '.join(NUMERIC_KEYS)}."
        )
    return parsed.rules
