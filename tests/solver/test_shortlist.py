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
from nova_holistic.shortlist.selection import Shortlist, nudges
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


class Scene:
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

    def guidance(self, kind, count, rivals=0):
        return RuleMasks(
            kind, count, rivals, self.levels, SETTINGS, lambda *_: Occupancy((), HOST)
        )

    def shortlisted(self, kind, count, alternates=0, width=1):
        outlook = HostEstimates(
            self.room, self.score, np.zeros(len(self.hosts), np.int64)
        )
        rows = Shortlist(outlook, self.guidance(kind, count), count, width).hosts(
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
    scene = Scene(seed, racks=4, hosts_per_rack=2, most_room=2)
    luck, names = scene.luck, list(scene.cloud.hosts)
    rules = {rule.split("=")[0]: rule for rule in luck.sample(RULES, 2)}.values()
    members = [
        ">".join(luck.sample(names, luck.choice([1, 1, 2])))
        for _ in range(luck.randint(0, 3))
    ]
    source = luck.choice([None, None, luck.choice(names)])
    count = 1 if source else luck.randint(1, 4)
    binding = Binding("rack", frozenset({"r0", "r1"}), luck.random() < 0.5, "binding")
    kind = scene.kind(
        *rules,
        policy=luck.choice(POLICIES),
        on=members,
        source=source,
        bindings=(binding,) * (seed % 4 == 0),
    )
    guidance = scene.guidance(kind, count)

    if scene.solve(kind, count).placed:
        assert guidance.ceiling(scene.room) >= count
    forbidden = {
        h for h, ok in zip(scene.hosts, guidance.allowed, strict=True) if not ok
    }
    for option in (each for each in kind.options if each.host in forbidden):
        if count == 1:
            assert not scene.solve(
                dataclasses.replace(kind, options=(option,)), 1
            ).placed
        else:
            eager = dataclasses.replace(kind, preference=Preference({option.host: 9}))
            assert option.host.name not in hosts_of(scene.solve(eager, count))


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
def test_the_ceiling_shows_a_doomed_request_for_what_it_is(rules, members, count):
    scene = Scene(0, racks=6, hosts_per_rack=4)
    guidance = scene.guidance(scene.kind(*rules, on=members), count)

    assert guidance.ceiling(np.full(24, 100)) < count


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
    scene = Scene(count, racks=24, hosts_per_rack=12)
    kind = scene.kind(*rules, policy=policy, on=members)
    short = scene.shortlisted(kind, count)

    whole_plan, short_plan = scene.solve(kind, count), scene.solve(short, count)

    assert len(short.options) < len(scene.hosts) / 3
    assert len(hosts_of(short_plan)) == count
    for level, separates in kind.group.wishes(SETTINGS.levels):
        measure = scene.squares if separates else scene.domains
        assert measure(short_plan, members, level) == measure(
            whole_plan, members, level
        )
    assert scene.worth(short_plan) >= 0.98 * scene.worth(whole_plan)


def test_the_ceiling_allows_for_domains_that_other_kinds_may_open():
    scene = Scene(0, racks=6, hosts_per_rack=4)
    kind, room = (
        scene.kind("rack:min_domains=2"),
        scene.levels("rack").hosts_in(["r0"]) * 1,
    )

    assert scene.guidance(kind, 2).ceiling(room) == 1
    assert scene.guidance(kind, 3, rivals=1).ceiling(room) >= 2


def test_each_member_finds_its_own_alternates_in_its_rack():
    scene = Scene(1, racks=24, hosts_per_rack=12)
    kind = scene.shortlisted(scene.kind("rack=spread"), 8, alternates=2)

    (assignments,) = scene.solve(kind, 8, alternates=2).placed.values()

    assert [len(each.alternates) for each in assignments] == [2] * 8


def test_a_mover_is_offered_its_own_rack_and_the_others():
    scene = Scene(2, racks=24, hosts_per_rack=12)
    kind = scene.kind("rack:max_servers=1", on=["r5h1"], source="r5h0")

    racks = {o.host.domain("rack") for o in scene.shortlisted(kind, 1).options}

    assert "r5" in racks and len(racks) > 1


def test_a_wide_enough_list_has_every_host_with_room():
    scene = Scene(3, racks=24, hosts_per_rack=12)
    kind = scene.kind("rack=soft-affinity")

    assert len(scene.shortlisted(kind, 2, width=64).options) == np.count_nonzero(
        scene.room
    )


@pytest.mark.parametrize("spread", [0, 0.01, 3])
def test_racers_are_spread_over_the_best_hundredth_alone(spread):
    luck = np.random.default_rng(0)
    score, among = luck.random(10_000) * spread, np.ones(10_000, bool)

    winners = {
        (score + nudges(score, among, luck.random(10_000))).argmax() for _ in range(100)
    }

    assert len(winners) > 10
    assert min(score[list(winners)]) >= np.sort(score)[-100]


def test_sum_before_counts_within_each_code():
    codes, amounts = np.array([2, 0, 2, 2, 0]), np.array([5, 1, 0, 3, 4])

    assert sum_before(codes).tolist() == [0, 0, 1, 2, 1]
    assert sum_before(codes, amounts).tolist() == [0, 0, 5, 5, 1]
