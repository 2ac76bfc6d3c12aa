"""Turning the operator's options into Settings, for nova.conf and for a cloud file."""

import dataclasses
import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nova_holistic.model import hints
from nova_holistic.model.errors import ConfigurationError
from nova_holistic.model.hosts import HOST, ZONE
from nova_holistic.model.inheritance import contradictions
from nova_holistic.model.rules import (
    NUMERIC_KEYS,
    POLICIES,
    Mode,
    Rule,
    RuleSource,
)
from nova_holistic.model.settings import DEFAULTS, Settings
from nova_holistic.model.typos import fold

#: The most levels in a file that a user writes.
MAX_LEVELS = 20

SETTING_NAMES = tuple(each.name for each in dataclasses.fields(Settings))


def make_settings(options: Mapping[str, Any]) -> Settings:
    """Check options, whose values have the types that oslo.config gives them.

    An option that is missing has its default. One that is no setting is ignored.
    """
    given = {name: options[name] for name in SETTING_NAMES if name in options}
    for name in ("topology_levels", "constraints", "costs", "relaxed_groups"):
        given[name] = tuple(filter(None, given.get(name, getattr(DEFAULTS, name))))
    check_levels(given["topology_levels"])
    levels = Settings(topology_levels=given["topology_levels"]).levels
    given["default_rules"] = parse_default_rules(given.get("default_rules", ()), levels)
    given["relaxed_groups"] = frozenset(map(_group_uuid, given["relaxed_groups"]))
    given["cost_multipliers"] = {
        name: _multiplier(name, text)
        for name, text in given.get("cost_multipliers", {}).items()
    }
    return Settings(**given)


def as_options(settings: Settings) -> dict[str, Any]:
    """The reverse of ``make_settings``, in JSON's types. No setting is a secret."""
    options = {name: getattr(settings, name) for name in SETTING_NAMES}
    return options | {
        "topology_levels": list(settings.topology_levels),
        "constraints": list(settings.constraints),
        "costs": list(settings.costs),
        "cost_multipliers": dict(settings.cost_multipliers),
        "relaxed_groups": sorted(settings.relaxed_groups),
        "default_rules": [
            f"{policy}: {', '.join(rule.in_full for rule in rules)}"
            for policy, rules in settings.default_rules.items()
            if rules
        ],
    }


def _group_uuid(text: str) -> str:
    try:
        return str(uuid.UUID(text))
    except ValueError:
        raise ConfigurationError(
            f"relaxed_groups takes the UUIDs of server groups, not {text!r}."
        ) from None


def _multiplier(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ConfigurationError(
            f"The multiplier of {name!r} in cost_multipliers is not a number: {text!r}."
        ) from None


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
            key = hints.with_prefix(key)
            raw.setdefault(Mode(spelling), {}).setdefault(key, []).append(value)
    return {policy: _rules(policy, keys, levels) for policy, keys in raw.items()}


def _rules(
    policy: Mode, raw: hints.RawHints, levels: Sequence[str]
) -> tuple[Rule, ...]:
    parsed = hints.parse(raw, levels, RuleSource.DEFAULT)
    errors = [*parsed.errors, *contradictions(parsed.rules, policy)]
    errors += hints.not_of_a_group(parsed)
    if errors:
        raise ConfigurationError(
            f"Invalid default_rules for {policy}: {errors[0]} "
            f"Valid levels: {', '.join(levels)}. Valid values: {', '.join(Mode)}. "
            f"Valid keys: {', '.join(NUMERIC_KEYS)}."
        )
    return parsed.rules
