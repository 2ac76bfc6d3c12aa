"""Which domains would leave a group too little room to grow.

A group under ``affinity`` or ``max_domains`` must stay in the domains that it opens.
Nova's weighers look only at hosts, so they may start it on the last free host of a
rack. ``solver/room_to_grow.py`` has the aim that avoids such domains.
"""

import math
from collections.abc import Callable

import numpy as np

from nova_holistic.model.hosts import HOST
from nova_holistic.model.limits import Limit
from nova_holistic.model.problem import Kind
from nova_holistic.model.rules import MAX_DOMAINS
from nova_holistic.shortlist.arrays import Integers
from nova_holistic.shortlist.rule_masks import DomainNumbers, RuleMasks

#: A domain has enough room if it has this share of the most that any has. That leaves
#: the weighers a choice, and keeps parallel requests from all taking one domain.
_SHARE = 0.75
#: Room for so many further servers is also enough, or small zones would get no groups.
_PLENTY = 100


def limit_on_growth(kind: Kind, depth: Callable[[str], int]) -> Limit | None:
    """The group's narrowest limit on domains, if these servers may open one."""
    if not (kind.group and kind.may_grow):
        return None
    limits = [each for each in kind.group.limits if each.key == MAX_DOMAINS]
    limit = max(limits, key=lambda e: (depth(e.level), -e.number), default=None)
    if limit and limit.level != HOST and len(limit.occupancy.counts) < limit.number:
        return limit
    return None


def shortfalls(masks: RuleMasks, room: Integers) -> DomainNumbers | None:
    """By how many servers each new domain falls short of enough room.

    ``room`` is that of each host. None if the servers open no domain.
    """
    if not (limit := limit_on_growth(masks.kind, masks.depth)):
        return None
    domains = masks.levels(limit.level)
    is_new = domains.counts(limit.occupancy.counts) == 0
    in_domain = masks.room_for_members(domains, room)
    most = in_domain.max(where=is_new, initial=0)
    enough = min(math.ceil(_SHARE * most), masks.servers + _PLENTY)
    missing = np.maximum(0, enough - in_domain) * is_new
    return DomainNumbers(limit.level, domains, missing)
