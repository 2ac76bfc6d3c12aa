"""The shortlist and its proofs, against the solver with every host in sight."""

import dataclasses
import random

import numpy as np
import pytest

from nova_holistic.model.groups import Occupancy
from nova_holistic.model.hosts import HOST
from nova_holistic.model.problem import Binding, Preference, Request
from nova_holistic.model.settings import Settings
from nova_holistic.shortlist.arrays import Domains, HostEstimates, sum_before
from nova_holistic.shortlist.rule_masks import RuleMasks
from nova_holistic.shortlist.selection import Shortlist, jitter
from tests.solver.clouds import Cloud, hosts_of, solver

SETTINGS = Settings(topology_levels=("rack", "power"))
SOLVER = solver()
RULES = [
    "rack=spread",
    "rack=affinity",
    "rack=anti-affinity",
    "rack=soft-affinity",
    "rack=soft-anti-affinity",
    "rack:max_servers=2",
    "rack:min_domains=3",
    "rack:max_domains=2",
    "zone=spread",
    "zone=affinity",
    "power=anti-affinity",
    "host:max_servers=2",
]
POLICIES = ["affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"]


class ArrayCloud:
    def __init__(self, seed, racks, hosts_per_rack, most_room=4):
        self.luck = luck = random.Random(seed)
        self.cloud = Cloud()
        for rack in range(racks):
            for nth in range(hosts_per_rack):
                labels = {"zone": f"az{rack % 3}", "power": f"p{(rack + nth) % 5}"}
                labels |= {"rack": f"r{rack}"} if luck.random() > 0.05 else {}
                self.cloud.add(f"r{rack}h{nth}", luck.randint(0, most_room), 0, labels)
        self.hosts = list(self.cloud.hosts.values())
        self.room = np.array([each.free for each in self.cloud.inventories.values()])
        self.score = np.array([luck.random() for _ in self.hosts])

    def kind(self, *rules, policy="anti-affinity", on=(), **fields):
        group = self.cloud.group(*rules, policy=policy, on=on)
        preference = Preference(dict(zip(self.hosts, self.score, strict=True)))
        return self.cloud.kind(group, preference=preference, **fields)

    def levels(self, level):
        names = [h.domain(level) if h.is_labelled(level) else None for h in self.hosts]
        codes = {n: code for code, n in enumerate(sorted(set(names) - {None}), 1)}
        return Domains(np.array([codes.get(name, 0) for name in names]), codes)

    def masks(self, kind, count, other_servers=0):
        return RuleMasks(
            kind,
            count,
            other_servers,
            self.levels,
            SETTINGS,
            lambda *_: Occupancy((), HOST),
        )

    def shortlisted(self, kind, count, alternates=0, width=1):
        estimates = HostEstimates(
            self.room, self.score, np.zeros(len(self.hosts), np.int64)
        )
        rows = Shortlist(estimates, self.masks(kind, count), count, width).hosts(
            alternates
        )
        hosts = {self.hosts[row] for row in rows}
        return dataclasses.replace(
            kind, options=tuple(o for o in kind.options if o.host in hosts)
        )

    def solve(self, kind, count, alternates=0):
        return SOLVER.solve(self.cloud.problem(Request(kind, count)), alternates)

    def worth(self, plan):
        return sum(
            self.score[self.hosts.index(self.cloud.hosts[h])] for h in hosts_of(plan)
        )

    def domains(self, plan, members, level):
        return len(
            {self.cloud.hosts[h].domain(level) for h in [*members, *hosts_of(plan)]}
        )

    def squares(self, plan, members, level):
        names = [*members, *hosts_of(plan)]
        domains = [self.cloud.hosts[name].domain(level) for name in names]
        return sum(domains.count(domain) for domain in domains)


@pytest.mark.parametrize("seed", range(150))
def test_guidance_rules_out_nothing_that_the_constraints_accept(seed):
    arrays = ArrayCloud(seed, racks=4, hosts_per_rack=2, most_room=2)
    luck, names = arrays.luck, list(arrays.cloud.hosts)
    rules = {rule.split("=")[0]: rule for rule in luck.sample(RULES, 2)}.values()
    members = [
        ">".join(luck.sample(names, luck.choice([1, 1, 2])))
        for _ in range(luck.randint(0, 3))
    ]
    source = luck.choice([None, None, luck.choice(names)])
    count = 1 if source else luck.randint(1, 4)
    binding = Binding("rack", frozenset({"r0", "r1"}), luck.random() < 0.5, "binding")
    kind = arrays.kind(
        *rules,
        policy=luck.choice(POLICIES),
        on=members,
        source=source,
        bindings=(binding,) * (seed % 4 == 0),
    )
    masks = arrays.masks(kind, count)

    if arrays.solve(kind, count).placed:
        assert masks.max_placeable(arrays.room) >= count
    forbidden = {h for h, ok in zip(arrays.hosts, masks.allowed, strict=True) if not ok}
    for option in (each for each in kind.options if each.host in forbidden):
        if count == 1:
            assert not arrays.solve(
                dataclasses.replace(kind, options=(option,)), 1
            ).placed
        else:
            eager = dataclasses.replace(kind, preference=Preference({option.host: 9}))
            assert option.host.name not in hosts_of(arrays.solve(eager, count))


@pytest.mark.parametrize(
    ("rules", "members", "count"),
    [
        (["rack=anti-affinity"], [], 7),
        (["rack=affinity"], [], 5),
        (["rack:max_domains=2"], ["r0h0"], 8),
        (["zone=affinity", "rack=spread", "rack:min_domains=3"], ["r0h0"], 9),
        (["zone:min_domains=4"], [], 4),
        (["zone=affinity", "rack=anti-affinity"], [], 3),
    ],
)
def test_the_upper_bound_shows_that_a_request_cannot_fit(rules, members, count):
    arrays = ArrayCloud(0, racks=6, hosts_per_rack=4)
    masks = arrays.masks(arrays.kind(*rules, on=members), count)

    assert masks.max_placeable(np.full(24, 100)) < count


@pytest.mark.parametrize(
    ("policy", "rules", "members", "count"),
    [
        ("anti-affinity", [], [], 12),
        ("anti-affinity", ["rack=spread"], ["r0h0", "r0h1", "r1h0"], 30),
        ("anti-affinity", ["zone=spread", "rack=anti-affinity"], ["r0h0"], 9),
        ("anti-affinity", ["rack=affinity"], [], 6),
        ("anti-affinity", ["rack=affinity"], ["r7h3"], 2),
        ("anti-affinity", ["zone=affinity", "rack=spread"], [], 8),
        (
            "anti-affinity",
            ["rack:max_servers=2", "rack:min_domains=2", "rack:max_domains=2"],
            [],
            3,
        ),
        ("anti-affinity", ["rack=spread", "power=anti-affinity"], [], 5),
        ("soft-anti-affinity", ["rack=soft-affinity"], [], 6),
        ("soft-anti-affinity", ["rack=soft-anti-affinity"], ["r3h0", "r3h0"], 1),
        ("soft-affinity", ["rack=spread"], [], 4),
        ("affinity", [], [], 4),
    ],
)
def test_a_short_list_holds_a_plan_as_good_as_the_whole_clouds(
    policy, rules, members, count
):
    arrays = ArrayCloud(count, racks=24, hosts_per_rack=12)
    kind = arrays.kind(*rules, policy=policy, on=members)
    short = arrays.shortlisted(kind, count)

    whole_plan, short_plan = arrays.solve(kind, count), arrays.solve(short, count)

    assert len(short.options) < len(arrays.hosts) / 3
    assert len(hosts_of(short_plan)) == count
    for level, separates in kind.group.wishes(SETTINGS.levels):
        measure = arrays.squares if separates else arrays.domains
        assert measure(short_plan, members, level) == measure(
            whole_plan, members, level
        )
    assert arrays.worth(short_plan) >= 0.98 * arrays.worth(whole_plan)


def test_the_ceiling_allows_for_domains_that_other_kinds_may_open():
    arrays = ArrayCloud(0, racks=6, hosts_per_rack=4)
    kind, room = (
        arrays.kind("rack:min_domains=2"),
        arrays.levels("rack").hosts_in(["r0"]) * 1,
    )

    assert arrays.masks(kind, 2).max_placeable(room) == 1
    assert arrays.masks(kind, 3, other_servers=1).max_placeable(room) >= 2


def test_each_member_finds_its_own_alternates_in_its_rack():
    arrays = ArrayCloud(1, racks=24, hosts_per_rack=12)
    kind = arrays.shortlisted(arrays.kind("rack=spread"), 8, alternates=2)

    (assignments,) = arrays.solve(kind, 8, alternates=2).placed.values()

    assert [len(each.alternates) for each in assignments] == [2] * 8


def test_a_mover_is_offered_its_own_rack_and_the_others():
    arrays = ArrayCloud(2, racks=24, hosts_per_rack=12)
    kind = arrays.kind("rack:max_servers=1", on=["r5h1"], source="r5h0")

    racks = {o.host.domain("rack") for o in arrays.shortlisted(kind, 1).options}

    assert "r5" in racks and len(racks) > 1


def test_a_wide_enough_list_has_every_host_with_room():
    arrays = ArrayCloud(3, racks=24, hosts_per_rack=12)
    kind = arrays.kind("rack=soft-affinity")

    assert len(arrays.shortlisted(kind, 2, width=64).options) == np.count_nonzero(
        arrays.room
    )


@pytest.mark.parametrize("spread", [0, 0.01, 3])
def test_racers_are_spread_over_the_best_hundredth_alone(spread):
    luck = np.random.default_rng(0)
    score, among = luck.random(10_000) * spread, np.ones(10_000, bool)

    winners = {
        (score + jitter(score, among, luck.random(10_000))).argmax() for _ in range(100)
    }

    assert len(winners) > 10
    assert min(score[list(winners)]) >= np.sort(score)[-100]


def test_sum_before_counts_within_each_code():
    codes, amounts = np.array([2, 0, 2, 2, 0]), np.array([5, 1, 0, 3, 4])

    assert sum_before(codes).tolist() == [0, 0, 1, 2, 1]
    assert sum_before(codes, amounts).tolist() == [0, 0, 5, 5, 1]
