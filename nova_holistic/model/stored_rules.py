"""The rules that are stored for a group, and how they may be changed.

They are stored as the hints that would state them, such as ``{"holistic:rack":
"spread"}``, so that they are read by the same parser.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from nova_holistic.model import hints
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.inheritance import contradictions
from nova_holistic.model.rules import IN, Mode, Rule, RuleSource, hint_name
from nova_holistic.model.typos import fold, quote_input

Stored = Mapping[str, str]


class ParsedRules(NamedTuple):
    rules: tuple[Rule, ...]
    #: Why each of the other keys was left out.
    errors: tuple[str, ...]


def parse(raw: hints.RawHints, levels: Sequence[str]) -> ParsedRules:
    """Read a group's rules. A key may leave out ``holistic:``."""
    stated: dict[str, list[str]] = {}
    for name, value in raw.items():
        values = [value] if isinstance(value, str) else value
        stated.setdefault(hints.with_prefix(name), []).extend(values)
    parsed = hints.parse(stated, levels, RuleSource.STORED)
    domains = [
        Rule(each.level, IN, each.targets, RuleSource.STORED)
        for each in parsed.references
        if each.key == IN
    ]
    errors = hints.not_of_a_group(parsed, besides=[IN])
    return ParsedRules((*parsed.rules, *domains), (*parsed.errors, *errors))


def as_stored(rules: Iterable[Rule]) -> dict[str, str]:
    return {rule.name: rule.text for rule in rules}


def requested(
    raw: hints.RawHints, levels: Sequence[str], check_domains: Callable[[Rule], Rule]
) -> tuple[Rule, ...]:
    """The rules that a user asks to store. Raises InvalidHint for a bad one.

    ``check_domains`` is called for each ``in``, and returns it with the true names.
    """
    rules, errors = parse(raw, levels)
    if errors or not rules:
        raise InvalidHint(errors[0] if errors else "Give at least one rule.")
    return tuple(check_domains(each) if each.key == IN else each for each in rules)


def with_rules(
    stored: Stored,
    rules: Iterable[Rule],
    levels: Sequence[str],
    policy: Mode,
    max_per_host: int,
) -> dict[str, str]:
    """Add or replace some rules. Raises InvalidHint if no group could then grow."""
    changed = {**stored, **as_stored(rules)}
    if len(changed) > hints.MAX_ITEMS:
        raise InvalidHint(f"A group can have at most {hints.MAX_ITEMS} stored rules.")
    for error in contradictions(parse(changed, levels).rules, policy, max_per_host):
        raise InvalidHint(error)
    return changed


def stored_names(
    stored: Stored, typed: Iterable[str], levels: Sequence[str]
) -> list[str]:
    """The stored keys that a user means. A valid key that is not stored is left out.

    A key of a level that the cloud no longer has is found too, so it can be removed.
    """
    by_folded = {fold(name): name for name in stored}
    names = []
    for name in map(hints.with_prefix, typed):
        if fold(name) not in by_folded:
            if "=" in name:
                raise InvalidHint(f"Give a key without its value: {quote_input(name)}.")
            name = hint_name(*hints.level_and_key(name, levels))
        if fold(name) in by_folded:
            names.append(by_folded[fold(name)])
    return names


def names_domains(names: Collection[str]) -> bool:
    """Whether any of these stored keys is an ``in``, which has a policy rule."""
    return any(name.split(":")[2:] == [IN] for name in names)
