"""The first guess at a pattern's places, on clouds whose hosts score by chance."""

import numpy as np
import pytest

from nova_holistic.model import rules
from nova_holistic.model.groups import Group
from nova_holistic.model.hosts import Host
from nova_holistic.model.networks import NetworkNeed, RoutedNetwork, Segments
from nova_holistic.model.problem import Kind
from nova_holistic.model.rules import Mode, Rule
from nova_holistic.model.settings import DEFAULTS
from nova_holistic.patterns.placing.drafting import Draft, DraftInputs
from nova_holistic.patterns.placing.joint import PatternInputs
from nova_holistic.shortlist.arrays import Domains, HostEstimates
from tests.patterns.helpers import LEVELS, link, parse, role

HOSTS = [
    Host(f"h{n}", f"h{n}", "", {"zone": f"z{n // 10 % 4}", "rack": f"r{n // 10}"})
    for n in range(240)
]
DOMAINS = {level: Domains.of(HOSTS, level) for level in LEVELS}
SIZES = {"db": 4, "web": 20, "cache": 9}
SPREAD = Group(Mode.ANTI_AFFINITY, (Rule("rack", rules.MODE, Mode.SPREAD),))


def draft(seed, links, needs=None):
    servers = {name: role(size) for name, size in SIZES.items()}
    brief = PatternInputs(parse({"servers": servers, "links": links}), LEVELS, {}, dict)
    room, cells = np.full(len(HOSTS), 8), np.zeros(len(HOSTS), int)
    score = np.random.default_rng(seed).random(len(HOSTS))
    kinds = [
        Kind(
            options=(),
            role=r,
            numbers=range(n),
            group=SPREAD if r == "db" else None,
            networks=(needs or {}).get(r, ()),
        )
        for r, n in SIZES.items()
    ]
    estimates = dict.fromkeys(kinds, HostEstimates(room, score, cells))
    made = Draft(
        brief, DraftInputs(DOMAINS.get, HOSTS.__getitem__, estimates, None), DEFAULTS
    )
    names = {kind.role: made.hosts(kind, 0) for kind in kinds}
    return {r: [h for h in HOSTS if h.name in each] for r, each in names.items()}


def domains(hosts, level):
    return {host.domain(level) for host in hosts}


@pytest.mark.parametrize("seed", range(20))
def test_a_spread_role_does_not_scatter_its_partners_over_zones(seed):
    found = draft(seed, [link("web", "db"), link("web", "cache", 900)])

    assert len(domains(found["db"], "rack")) == 4
    assert len(domains(found["web"] + found["cache"], "rack")) == 1
    assert len(domains(found["db"] + found["web"], "zone")) == 1


@pytest.mark.parametrize("level", ["zone", "rack"])
def test_each_partition_is_drafted_into_domains_of_its_own(level):
    """Each would take a second rack if it could, since the policy spreads it."""
    group = Group(Mode.SOFT_ANTI_AFFINITY, (Rule(level, rules.MODE, Mode.PARTITION),))
    kinds = [
        Kind(
            options=(),
            role="db",
            numbers=range(n, 48, 4),
            group=group,
            partitions=frozenset([str(n)]),
        )
        for n in range(4)
    ]
    brief = PatternInputs(parse({"servers": {"db": role(48)}}), LEVELS, {}, dict)
    room, score = np.full(len(HOSTS), 8), -np.arange(len(HOSTS)) / len(HOSTS)
    estimates = dict.fromkeys(kinds, HostEstimates(room, score, 0 * room))

    made = Draft(
        brief, DraftInputs(DOMAINS.get, HOSTS.__getitem__, estimates, None), DEFAULTS
    )

    offered = [[h for h in HOSTS if h.name in made.hosts(k, 0)] for k in kinds]
    used = [domains(hosts, level) for hosts in offered]
    assert list(map(len, used)) == [1] * 4 and len(set.union(*used)) == 4


def test_roles_with_no_links_take_the_best_hosts_of_any_zone():
    assert len(domains(draft(0, [])["web"], "zone")) > 1


def routed(elsewhere, **free):
    """A network with a segment in each rack, which is named as the rack is."""
    racks = {host.domain("rack") for host in HOSTS}
    hosts = {
        r: frozenset(h.name for h in HOSTS if h.domain("rack") == r) for r in racks
    }
    return RoutedNetwork("net", Segments(hosts), dict.fromkeys(racks, elsewhere) | free)


@pytest.mark.parametrize("seed", range(3))
def test_roles_share_the_addresses_of_each_segment(seed):
    """There are just enough, and ``cache`` can have only those of one segment."""
    network = routed(0, r3=9, r8=12, r17=8)
    needs = {
        "web": (NetworkNeed(network, 1),),
        "cache": (NetworkNeed(network, 1, frozenset(["r3"])),),
    }

    found = draft(seed, [link("web", "cache")], needs)

    assert domains(found["cache"], "rack") == {"r3"}
    assert domains(found["web"], "rack") == {"r8", "r17"}


@pytest.mark.parametrize("seed", range(3))
def test_linked_roles_go_to_the_rack_that_has_addresses_for_them_all(seed):
    needs = dict.fromkeys(["web", "cache"], (NetworkNeed(routed(5, r13=29), 1),))

    found = draft(seed, [link("web", "cache")], needs)

    assert domains(found["web"] + found["cache"], "rack") == {"r13"}
