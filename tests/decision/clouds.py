"""A small cloud in memory, for the scheduling cycle to decide on."""

import uuid
from string import Template

from nova_holistic.decision.request import Operation
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.snapshot.cloud import Allocation, Cloud, Node, Server, ServerGroup
from nova_holistic.snapshot.scheduler import SnapshotScheduler
from nova_holistic.snapshot.state import SnapshotState

LEVELS = ("rack", "power", "failure_domain")


def id_of(name):
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, name))


class _Ids(dict):
    __missing__ = staticmethod(id_of)


def with_ids(value):
    """Replace each ``$name`` by the id of the server or group of that name."""
    if isinstance(value, dict):
        return {key: with_ids(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(with_ids, value))
    return Template(value).substitute(_Ids()) if isinstance(value, str) else value


def ours(text):
    """``"rack=spread size=3"`` as hints or extra specs."""
    return dict(f"holistic:{each}".split("=") for each in text.split())


def is_in(host, places):
    """A place is a host or a rack."""
    return host in places or host.partition("-")[0] in places


class SmallCloud:
    """Racks r1 to r4, each with the hosts h1 to h3 of 16 VCPU, and the group ``g``.

    r1 and r3 are in the zone az1, and the others in az2.
    """

    def __init__(
        self,
        policy="soft-anti-affinity",
        max_server_per_host=1,
        scheduler=(),
        only=None,
        used=(),
        labels=(),
        properties=(),
        servers=(),
        stored="",
    ):
        options = dict(scheduler)
        self.cloud = Cloud(
            levels=LEVELS,
            default_rules=options.pop("default_rules", ()),
            scheduler=options,
            hosts=[
                _node(rack, nth, dict(labels), dict(properties))
                for rack in range(1, 5)
                for nth in range(1, 4)
            ],
            servers=[],
        )
        if policy:
            group = ServerGroup("g", policy, id_of("g"), "demo", max_server_per_host)
            self.cloud.groups = [group]
        self.cloud.allocations = [
            Allocation("other", node.name, resources={"VCPU": vcpus})
            for place, vcpus in dict(used).items()
            for node in self.cloud.hosts
            if is_in(node.name, [place])
        ]
        self.servers = {}
        if stored:
            self.store(stored)
        for name, fields in dict(servers).items():
            self.add(name, **fields)
        if only:
            self.only(only)

    def add(
        self,
        name=None,
        hints="",
        *,
        nova_hints=(),
        flavor="",
        vcpus=1,
        group="g",
        **rest,
    ):
        name = name or f"new-{len(self.cloud.servers)}"
        raw = ours(hints) | dict(nova_hints)
        self.servers[name] = server = Server(
            name,
            id_of(name),
            group=id_of(group) if group and self.cloud.groups else None,
            resources={"VCPU": vcpus},
            hints={k: v if isinstance(v, list) else [v] for k, v in raw.items()},
            extra_specs=ours(flavor),
            **{"project": "demo", **rest},
        )
        self.cloud.servers.append(server)
        return server

    def only(self, places):
        for node in self.cloud.hosts:
            node.enabled = is_in(node.name, places)

    def store(self, rules):
        """Replace the group's stored rules."""
        self.cloud.groups[0].rules = ours(rules)

    def fail(self, places):
        for node in self.cloud.hosts:
            node.up &= not is_in(node.name, places)

    def shelve(self, name):
        self.servers[name].host, self.servers[name].status = None, "SHELVED_OFFLOADED"

    def delete(self, name):
        self.cloud.servers.remove(self.servers[name])

    def scheduler(self):
        """For the cloud as it is now."""
        return SnapshotScheduler(SnapshotState(self.cloud), PolicySet())

    def schedule(self, batch, operation=Operation.BOOT, to=None):
        names = [node.name for node in self.cloud.hosts]
        return self.scheduler().schedule(batch, operation, to and names.index(to))

    def domain(self, server, level):
        node = next(each for each in self.cloud.hosts if each.name == server.host)
        return node.name if level == "host" else node.topology[level]


def _node(rack, nth, labels, properties):
    name = f"r{rack}-h{nth}"
    topology = {"zone": "az1" if rack % 2 else "az2", "rack": f"r{rack}"}
    for level, domains in labels.items():
        topology.update((level, d) for d, hosts in domains.items() if name in hosts)
    return Node(
        name,
        topology=topology,
        resources={"VCPU": 16},
        properties={key: [value] for key, value in properties.get(name, {}).items()},
    )
