"""Dealing a refused request's servers again, where partitions are equally small."""

import dataclasses
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from nova_holistic.decision.groups import GroupState
from nova_holistic.decision.problem_builder import ProblemBuilder
from nova_holistic.model.plan import Plan

#: How many sets of tied partitions are tried. Up to seven partitions, that is all.
_MOST_CHOICES = 35


class Redealing:
    """One partition may be out of room while another of the same size is not."""

    def __init__(
        self, builder: ProblemBuilder[Any], group_states: Mapping[str, GroupState]
    ) -> None:
        self._builder = builder
        self._deals = {key: _other_deals(each) for key, each in group_states.items()}

    def step(self, plan: Plan) -> bool:
        """Break the ties in a new way. Returns whether there was one."""
        builder = self._builder
        for request, solver_request in builder.requests.items():
            refusal, key = plan.refused.get(solver_request), request.group
            is_by_rule = refusal and refusal.causes
            if key and is_by_rule and (dealt := next(self._deals[key], None)):
                group = dataclasses.replace(builder.groups[key], partitions=dealt)
                builder.replace_group(key, group)
                return True
        return False


def _other_deals(members: GroupState) -> Iterator[Mapping[str, str]]:
    servers = [server for each in members.requests for server in each.servers]
    if not members.partitioning or set(servers).isdisjoint(
        members.partitioning.to_deal
    ):
        return
    first = members.partitions()
    in_use = {first[server] for server in first.keys() & members.others.keys()}

    def effect(dealt: Mapping[str, str]) -> Hashable:
        # Partitions that have no member yet are all alike.
        names = (dealt[server] for server in servers if server in dealt)
        return frozenset(Counter(name for name in names if name in in_use).items())

    tried = {effect(first)}
    count = len(set(first.values()))
    for turn in range(1, count + min(_MOST_CHOICES, math.comb(count, count // 2))):
        if effect(dealt := members.partitions(turn)) not in tried:
            tried.add(effect(dealt))
            yield dealt
