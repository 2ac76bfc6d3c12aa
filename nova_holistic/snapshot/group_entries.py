"""Checking the ``hints`` and the stored ``rules`` of a cloud file's groups."""

import dataclasses
from collections.abc import Sequence
from functools import cache, partial

from nova_holistic.files.values import Invalid
from nova_holistic.model import hints, stored_rules
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.hosts import HOST
from nova_holistic.model.inheritance import contradictions
from nova_holistic.model.rules import PARTITION, Mode, Rule, hint_name
from nova_holistic.model.text import quoted
from nova_holistic.model.typos import fold
from nova_holistic.snapshot.cloud import Cloud, ServerGroup


def check(cloud: Cloud, levels: Sequence[str]) -> None:
    """Raise Invalid for a bad rule. Give stored rules the store's own spelling."""
    checked, domains = set(), cache(partial(_domains, cloud))

    def with_true_names(rule: Rule) -> Rule:
        # An unknown name is kept, since a rack may have been removed after it was set.
        known = domains(rule.level)
        names = (
            each
            for typed in rule.domains
            for alike in [known.get(fold(typed), {typed})]
            for each in ([typed] if typed in alike else sorted(alike))
        )
        return dataclasses.replace(rule, value=tuple(dict.fromkeys(names)))

    for nth, group in enumerate(cloud.groups):
        key = (repr(group.hints), group.policy, group.max_server_per_host)
        if group.hints and key not in checked:
            checked.add(key)
            if errors := _hint_errors(group, levels):
                raise Invalid(errors[0], "groups", nth, "hints")
        if group.rules:
            policy = (Mode(group.policy), group.max_server_per_host)
            try:
                rules = stored_rules.requested(group.rules, levels, with_true_names)
                group.rules = stored_rules.with_rules({}, rules, levels, *policy)
            except InvalidHint as error:
                raise Invalid(str(error), "groups", nth, "rules") from None


def _domains(cloud: Cloud, level: str) -> dict[str, set[str]]:
    """The names of the level's domains, by their folded form."""
    found: dict[str, set[str]] = {}
    for node in cloud.hosts:
        if name := node.name if level == HOST else node.topology.get(level):
            found.setdefault(fold(name), set()).add(name)
    return found


def _hint_errors(group: ServerGroup, levels: Sequence[str]) -> list[str]:
    parsed = hints.parse(group.hints, levels)
    of_a_server = list(map(str, parsed.references))
    if parsed.partition:
        of_a_server.append(hint_name(PARTITION))
    return [
        *parsed.errors,
        *contradictions(parsed.rules, Mode(group.policy), group.max_server_per_host),
        *(f"{name} belongs on a server." for name in of_a_server),
        *(
            f"{quoted(name)} does not start with holistic:"
            for name in group.hints
            if not hints.is_ours(name)
        ),
    ]
