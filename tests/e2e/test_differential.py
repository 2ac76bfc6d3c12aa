"""Random boots, evacuations and drains: a snapshot's verdict must be the live one.

The seed fixes the cloud and the requests. The scheduler's choices among equal hosts
still vary, so a run goes on until it has seen enough of each verdict.
"""

import contextlib
import json
import random
from collections import Counter
from typing import NamedTuple

import pytest

from nova_holistic.sandbox.client import HOST, IMAGE_ID
from tests.e2e.api import send, set_rules, unset_rules
from tests.e2e.harness import LIVE, SHAPE, ours
from tests.e2e.restrictions import (
    INDEXED,
    RESTRICTED,
    flavor_with,
    give_trait,
    image_with,
    site_filters,
)
from tests.e2e.test_rebalance import JSON

__all__ = ["site_filters"]

#: The Nova policy and the rules of each kind of server group.
GROUPS = [
    ("anti-affinity", ()),
    ("affinity", ()),
    ("anti-affinity", ("rack=anti-affinity",)),
    ("anti-affinity", ("rack=affinity",)),
    ("soft-anti-affinity", ("zone=anti-affinity",)),
    ("soft-anti-affinity", ("rack=spread",)),
    ("soft-anti-affinity", ("rack:max_servers=2",)),
    ("anti-affinity", ("rack=partition", "partitions=3")),
    ("soft-anti-affinity", ("zone=partition",)),
]
PARTITIONS = ("rack=partition", "partitions=2")
#: The rules that are stored, at any time, for a group that may have members already.
STORED = [
    ("rack=anti-affinity",),
    PARTITIONS,
    ("rack:in=r1,r2",),
    ("rack=none",),
]
OPERATIONS = ("boot", "evacuation", "move")
#: Servers are booted and deleted at random, to keep their number in this range.
SERVERS = range(16, 31)


class ServerKind(NamedTuple):
    user: str
    flavor: str
    image: str = IMAGE_ID
    zone: str | None = None


class Comparison:
    """Changes one cloud at random, and counts the verdicts by operation."""

    def __init__(self, cloud, command, path, seed):
        self.cloud, self.command, self.path = cloud, command, path
        self.random = random.Random(seed)
        self.counts = Counter()
        self.groups = {}
        self.projects = {
            user: getattr(cloud, user).compute.get_project_id()
            for user in ("demo", "other")
        }
        self.kinds = self._restrict_hosts()

    def _restrict_hosts(self):
        cloud, isolated = self.cloud, SHAPE.rack_hosts["r4"]
        usual = [host for host in SHAPE.hosts if host not in isolated]
        give_trait(cloud, "CUSTOM_LICENSED", *isolated)
        cloud.label(isolated, **{"trait:CUSTOM_LICENSED": "required"})
        give_trait(cloud, "CUSTOM_FAST", *self.random.sample(usual, 3))
        cloud.label(self.random.sample(usual, 2), ssd="true")
        self.limited = self.random.sample(usual, 2)
        cloud.label(self.limited, max_instances_per_host="2")
        cloud.label(
            [self.random.choice(usual)], filter_tenant_id=self.projects["other"]
        )
        solo = cloud.admin.create_flavor(1, 1024, 1, name="solo")
        cloud.undo.callback(cloud.admin.compute.delete, f"/flavors/{solo}")
        fast = image_with(cloud, {"trait:CUSTOM_FAST": "required"})

        def flavor(key, value):
            return flavor_with(cloud, {key: value}, vcpus=4)

        return [
            ServerKind("demo", "small"),
            ServerKind("demo", "medium", fast),
            ServerKind("demo", flavor("aggregate_instance_extra_specs:ssd", "true")),
            ServerKind("demo", flavor("trait:CUSTOM_LICENSED", "required")),
            ServerKind("demo", solo, zone="az2"),
            ServerKind("other", "medium"),
            ServerKind("other", flavor("site:suffix", "h2"), zone="az1"),
            ServerKind("other", solo, fast),
        ]

    def run(self, each, of_each_verdict):
        """Until each operation has been compared so often, and both ways."""

        def is_short(operation):
            counts = [self.counts[operation, verdict] for verdict in (True, False)]
            return sum(counts) < each or min(counts) < of_each_verdict

        for kind in self.kinds:
            self._start(kind, {}, 1)
        # A short run might draw no partitions.
        group = self._new_group("demo", "soft-anti-affinity")
        self._start(self.kinds[0], {"group": group}, 4)
        assert set_rules(self.cloud, group, *PARTITIONS, user="admin").ok
        for _ in range(20 * each):
            if not (wanted := list(filter(is_short, OPERATIONS))):
                return
            getattr(self, self.random.choice(wanted))()
            servers = self._servers()
            excess = self.random.sample(servers, max(0, len(servers) - SERVERS[-1]))
            self.cloud.admin.delete(each["id"] for each in excess)
            for _ in range(SERVERS[0] - len(servers)):
                self._start(*self._request())
        pytest.fail(f"Too few of some verdict: {self.counts}")

    def _request(self):
        kind, hints, count = self.random.choice(self.kinds), {}, 1
        own = [s for s in self._servers() if s["tenant_id"] == self.projects[kind.user]]
        draw = self.random.random()
        if draw < 0.55:
            group, rules = self._group(kind.user)
            hints = ours(*rules) | {"group": group}
            if "zone=partition" in rules:
                hints |= ours(f"partition={self.random.choice('abc')}")
            if self.random.random() < 0.2:
                self._store_rules(group)
            count = self.random.choice([1, 1, 2, 3])
        elif draw < 0.8 and own:
            key = self.random.choice(
                ["same_host", "different_host", "holistic:rack:different_from"]
            )
            hints = {key: [self.random.choice(own)["id"]]}
        return kind, hints, count

    def boot(self):
        kind, hints, count = self._request()
        entry = {
            "flavor": kind.flavor,
            "image": kind.image,
            "project": self.projects[kind.user],
            "zone": kind.zone,
            "group": hints.get("group"),
            "hints": {key: value for key, value in hints.items() if key != "group"},
        }
        snapshot = self._snapshot()
        is_known = any(
            all(
                s.get(key) == entry[key]
                for key in ("flavor", "image", "project", "zone")
            )
            for s in snapshot.setdefault("servers", [])
        )
        snapshot["servers"] += [entry | {"name": f"new-{n}"} for n in range(count)]
        verdict = self._simulate(snapshot)

        booted = self._start(kind, hints, count)

        # Without a server of this kind, the snapshot has no answer for its image.
        assert bool(verdict.get("left_out")) != is_known, verdict
        if is_known:
            # Nova builds all the servers of one request, or none of them.
            assert bool(verdict["refusals"]) != bool(booted), f"{entry}: {verdict}"
            self.counts["boot", bool(booted)] += 1

    def evacuation(self):
        """Servers go where the simulation says, in its order. The rest must fail."""
        cloud = self.cloud
        # A dead host would never report that its servers are gone.
        host = self._host_to_empty("evacuation", besides=self.limited)
        evacuees = [each["id"] for each in self._servers() if each[HOST] == host]
        verdict = self._simulate(self._snapshot(), "--fail", host)
        assert not verdict.get("left_out"), verdict
        steps = [*verdict["placements"], *verdict["refusals"]]
        assert sorted(step["id"] for step in steps) == sorted(evacuees)
        cloud.set_service(host, forced_down=True)
        try:
            for step in steps:
                self._update_instance_counts()
                is_named = "host" in step and not step.get("scheduler_chooses")
                body = {"host": step["host"]} if is_named else {}
                server = cloud.act(step, "evacuate", body)
                arrived = server[HOST] if server["status"] != "ERROR" else None
                assert bool(arrived) == ("host" in step), f"{step}: {server} {verdict}"
                self.counts["evacuation", bool(arrived)] += 1
                if arrived != step.get("host"):
                    # The scheduler chose another host, so the other steps may differ.
                    break
        finally:
            # Nova brings a host back only once its evacuations are off the record.
            cloud.admin.delete(evacuees)
            cloud.set_service(host, forced_down=False)

    def move(self):
        """Drains a host by a plan for its snapshot. What stays must fit nowhere."""
        cloud, host = self.cloud, self._host_to_empty("move")
        with contextlib.ExitStack() as undo:
            cloud.set_service(host, status="disabled")
            undo.callback(cloud.set_service, host, status="enabled")
            self.path.write_text(json.dumps(self._snapshot()))
            drain = ("rebalance", "--cloud", self.path, "--drain", host, *JSON)
            plan = self.command(*drain).json
            assert not plan.get("left_out"), plan
            for move in plan["moves"]:
                self._update_instance_counts()
                server = cloud.act(move, "os-migrateLive", LIVE | {"host": move["to"]})
                assert server[HOST] == move["to"], f"{move}: {plan}"
                self.counts["move", True] += 1
            self._update_instance_counts()
            # With cross_az_attach off, the planner keeps each server in its zone.
            (zone,) = (its for its in SHAPE.zone_hosts.values() if host in its)
            for server in (each for each in self._servers() if each[HOST] == host):
                path = f"/v1/servers/{server['id']}/dry-runs"
                for other in zone:
                    reply = send(cloud, "admin", "POST", path, json={"host": other})
                    assert not reply.json()["fits"], f"{server} {other}: {plan}"
                self.counts["move", False] += 1

    def _group(self, user):
        key = (user, self.random.choice(GROUPS))
        policy, rules = key[1]
        if key not in self.groups:
            self.groups[key] = self._new_group(user, policy)
        return self.groups[key], rules

    def _new_group(self, user, policy):
        client = getattr(self.cloud, user)
        group = client.create_group(policy)
        self.cloud.undo.callback(client.compute.delete, f"/os-server-groups/{group}")
        return group

    def _store_rules(self, group):
        assert unset_rules(self.cloud, group, user="admin").ok
        reply = set_rules(self.cloud, group, *self.random.choice(STORED), user="admin")
        # Some of them contradict the group's policy.
        assert reply.ok or "contradiction" in reply.text, reply.text

    def _start(self, kind, hints, count):
        """Returns how many of the servers were built, and deletes the others."""
        body = {"availability_zone": kind.zone} if kind.zone else {}
        ids = getattr(self.cloud, kind.user).boot(
            count, kind.flavor, hints, imageRef=kind.image, **body
        )
        failed = [s for s in self.cloud.admin.wait(ids) if s["status"] == "ERROR"]
        assert all("No valid host" in each["fault"]["message"] for each in failed)
        self.cloud.admin.delete(each["id"] for each in failed)
        return count - len(failed)

    def _servers(self):
        return sorted(self.cloud.admin.servers(), key=lambda each: each["created"])

    def _host_to_empty(self, operation, besides=()):
        """Until there has been a refusal, a stored ``in`` ties a server to it."""
        busy = [each[HOST] for each in self._servers() if each[HOST] not in besides]
        host = self.random.choice(busy)
        if not self.counts[operation, False]:
            group = self._new_group("demo", "soft-anti-affinity")
            assert set_rules(self.cloud, group, f"host:in={host}", user="admin").ok
            self._start(self.kinds[0], {"group": group}, 1)
        return host

    def _snapshot(self):
        self._update_instance_counts()
        return self.command("snapshot", *JSON).json

    def _simulate(self, snapshot, *words):
        self.path.write_text(json.dumps(snapshot))
        result = self.command("simulate", self.path, *words, *JSON)
        assert result.status in (0, 1), result.err
        return result.json

    def _update_instance_counts(self):
        """After a move, only a periodic task does this, and the sandbox runs none."""
        for host in self.limited:
            self.cloud._sql(
                "nova_cell1",
                "UPDATE compute_nodes SET stats = json_set(stats, '$.num_instances',"
                " (SELECT CAST(count(*) AS TEXT) FROM instances"
                " WHERE host = :host AND deleted = 0)) WHERE host = :host",
                host=host,
            )


def case(name, settings, *values, marks=()):
    return pytest.param(
        *values, id=name, marks=[pytest.mark.settings(settings), *marks]
    )


@pytest.mark.parametrize(
    ("seed", "each", "of_each_verdict"),
    [
        case("short", RESTRICTED, 1, 4, 0),
        case("full", RESTRICTED, 2, 70, 12, marks=[pytest.mark.long]),
        case("indexed", INDEXED, 3, 35, 6, marks=[pytest.mark.long]),
    ],
)
def test_a_snapshots_verdict_is_the_live_one(
    cloud, command, capsys, tmp_path, seed, each, of_each_verdict
):
    # A host's row counts its evacuated servers until Nova restarts, since no periodic
    # task runs here. Nova would refuse a later test's live migration to such a host.
    cloud.undo.callback(cloud.forget_settings)
    comparison = Comparison(cloud, command, tmp_path / "cloud.json", seed)

    try:
        comparison.run(each, of_each_verdict)
    finally:
        with capsys.disabled():
            for operation in OPERATIONS:
                made, refused = (comparison.counts[operation, v] for v in (True, False))
                print(f"\n{operation}: {made} made and {refused} refused", end="")
