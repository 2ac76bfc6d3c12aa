"""The smallest changes under which a refused request fits."""

import bisect
import dataclasses
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, NamedTuple

from nova_holistic.model import rules
from nova_holistic.model.groups import Group
from nova_holistic.model.limits import EVEN_SHARE
from nova_holistic.model.plan import Cause
from nova_holistic.model.problem import Binding
from nova_holistic.model.rules import Mode, Rule, RuleSource, hint_name


class Variant(NamedTuple):
    """The parts of a request that a tenant could change."""

    servers: int
    size: int | None
    group: Group | None
    bindings: tuple[Binding, ...]


class Suggestion(NamedTuple):
    #: ``count``, ``policy``, ``max_server_per_host``, ``make_room``, or a hint's key.
    key: str
    #: None to leave the hint out.
    value: int | str | None
    text: str
    #: The text without its number, which would reveal the cloud's capacity. It is empty
    #: if the suggestion is for operators alone.
    vague: str


Fits = Callable[[Variant], bool]

_FIXED = " The group's members state the present rule, so a new hint cannot change it."
_STORED = " The present rule is stored: change it with 'openstack holistic group set'."


def suggest(
    asked: Variant, causes: Sequence[Cause], fits: Fits, fixed: Container[object] = ()
) -> Iterator[Suggestion]:
    """Suggestions that each change one thing, and that ``fits`` has accepted.

    ``fixed`` has the rules, and the names of bindings, that no new hint can change.
    """
    fewer, gap = range(asked.servers - 1, 0, -1), _gap(asked.group)
    if count := _nearest(fewer, lambda n: fits(asked._replace(servers=n)), gap):
        yield Suggestion("count", count, f"Ask for {count}.", "Ask for fewer servers.")
    named = {cause.rule for cause in causes}
    for binding in (each for each in asked.bindings if each.name in named):
        others = tuple(each for each in asked.bindings if each != binding)
        if binding.name not in fixed and fits(asked._replace(bindings=others)):
            text = f"Leave out {binding.name}."
            yield Suggestion(binding.name, None, text, text)
    if not (group := asked.group):
        return

    if asked.size and (key := hint_name("size")) in named:
        smaller = range(asked.size - 1, 0, -1)
        if size := _nearest(smaller, lambda n: fits(asked._replace(size=n)), gap):
            yield Suggestion(key, size, f"Use {key}={size}.", f"Lower {key}.")

    def fits_in(**changes: Any) -> bool:
        return fits(asked._replace(group=dataclasses.replace(group, **changes)))

    members = len(group.members) + max(asked.servers, asked.size or 0)
    for origin in (cause.origin for cause in causes):
        if isinstance(origin, Rule):
            note = _FIXED if origin in fixed else ""
            note = _STORED if origin.source is RuleSource.STORED else note
            for each in _looser_rule(origin, group, members, fits_in):
                yield each._replace(text=each.text + note, vague=each.vague + note)
    if any(cause.origin is None for cause in causes):
        yield from _looser_policy(group, members, fits_in)


def _looser_rule(
    rule: Rule, group: Group, members: int, fits_in: Callable[..., bool]
) -> Iterator[Suggestion]:
    level = rule.level

    def fits_with(key: str, value: int | Mode) -> bool:
        kept = (
            r for r in group.rules if r != rule and (r.level, r.key) != (level, key)
        )
        return fits_in(rules=(*kept, Rule(level, key, value)))

    if rule.value is Mode.SPREAD:
        if fits_with(rules.MODE, Mode.SOFT_ANTI_AFFINITY):
            text = f"Use {hint_name(level)}=soft-spread."
            yield Suggestion(hint_name(level), "soft-spread", text, text)
        return
    (bound,) = rules.bounds([rule])
    if bound.key not in rules.NUMERIC_KEYS:
        return
    looser = range(bound.number + 1, members + 1)
    if bound.key == rules.MIN_DOMAINS:
        looser = range(bound.number - 1, 0, -1)
    if number := _nearest(looser, lambda n: fits_with(bound.key, n)):
        key = hint_name(level, bound.key)
        # A hint overrides only the same key of a flavor or a default.
        is_inherited_mode = not rule.key and rule.source is not RuleSource.HINT
        cancel = f" and {hint_name(level)}=none" if is_inherited_mode else ""
        text = f"Use {key}={number}{cancel} in place of {rule.in_full}."
        vague = f"Use {key}{cancel} in place of {rule}."
        if rule.key:
            vague = f"{'Raise' if number > bound.number else 'Lower'} {key}."
        yield Suggestion(key, number, text, vague)


def _looser_policy(
    group: Group, members: int, fits_in: Callable[..., bool]
) -> Iterator[Suggestion]:
    if group.policy is Mode.AFFINITY and fits_in(policy=Mode.SOFT_AFFINITY):
        text = "Use a soft-affinity group."
        yield Suggestion("policy", Mode.SOFT_AFFINITY.value, text, text)
    elif group.policy is Mode.ANTI_AFFINITY:
        key, higher = "max_server_per_host", range(group.max_per_host + 1, members + 1)
        if most := _nearest(higher, lambda n: fits_in(max_per_host=n)):
            text = f"Use a group with {key}={most}."
            yield Suggestion(key, most, text, f"Use a group with a higher {key}.")


def _gap(group: Group | None) -> int:
    """How many counts in a row may fail below a count that fits.

    Under ``spread`` over m domains the cap rises with every m servers, so six servers
    may not fit where seven do.
    """
    limits = group.limits if group else ()
    return max(
        (each.number - 1 for each in limits if each.key == EVEN_SHARE), default=0
    )


def _nearest(numbers: range, fits: Callable[[int], bool], gap: int = 0) -> int | None:
    """The first number that fits, by bisection.

    Among the numbers after it, at most ``gap`` in a row may fail.
    """
    if not numbers or not fits(numbers[-1]):
        return None
    high = bisect.bisect_left(numbers, True, hi=len(numbers) - 1, key=fits)
    for nth in range(max(0, high - 1 - gap), high - 1):
        if earlier := _nearest(numbers[: nth + 1], fits, gap):
            return earlier
    return numbers[high]
