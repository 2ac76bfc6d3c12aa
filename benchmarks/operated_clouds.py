"""Cloud files for the day-to-day commands, and a replay of a plan on one."""

import random
import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

from benchmarks.bulk import nodes
from nova_holistic.snapshot.cloud import Cloud, Flavor, Node, Server, ServerGroup

HOSTS_PER_RACK = 25
MEMORY = "MEMORY_MB"

_VCPUS = (4, 8, 16)
_GROUP = 3


def cloud(hosts: int, least: float, most: float) -> Cloud:
    """Like hosts, each between so full. A third of the servers are in threes."""
    rng, size = (
        random.Random(0),
        dict(zip(nodes.CLASSES, nodes.USUAL_SIZE, strict=True)),
    )
    listed, servers = [], list[Server]()
    for nth in range(hosts):
        rack = f"r{nth // HOSTS_PER_RACK}"
        listed.append(Node(f"h{nth}", topology={"rack": rack}, resources=size))
        left = round(rng.uniform(least, most) * size["VCPU"] / _VCPUS[0]) * _VCPUS[0]
        while left:
            left -= (vcpus := rng.choice([n for n in _VCPUS if n <= left]))
            amounts = dict(
                zip(nodes.CLASSES, (vcpus, 4096 * vcpus, 20 * vcpus), strict=True)
            )
            servers.append(
                Server(f"s{len(servers)}", host=f"h{nth}", resources=amounts)
            )
    groups, racks = [], {node.name: node.topology["rack"] for node in listed}
    members: dict[str, Server] = {}
    for server in rng.sample(servers, len(servers)):
        members.setdefault(racks[server.host or ""], server)
        if len(members) == _GROUP and len(groups) < len(servers) // _GROUP // 3:
            hints = {"holistic:rack": ["anti-affinity"]}
            groups.append(ServerGroup(f"g{len(groups)}", "anti-affinity", hints=hints))
            for each in members.values():
                each.group = groups[-1].name
            members = {}
    flavors = [
        Flavor(f"c{vcpus}.m{gb}", vcpus, 1024 * gb * vcpus, 20 * vcpus)
        for vcpus in (1, 2, 4, 8, 16)
        for gb in (1, 2, 4, 8)
    ]
    return Cloud(hosts=listed, flavors=flavors, groups=groups, servers=servers)


class Replay:
    """Follows moves with plain counters, and shares no code with the planner."""

    def __init__(self, start: Cloud) -> None:
        self.servers = {each.name: each for each in start.servers}
        self.places = {each.name: each.host or "" for each in start.servers}
        self.racks = {node.name: node.topology["rack"] for node in start.hosts}
        self.free = {node.name: Counter(node.resources) for node in start.hosts}
        self.residents: dict[str, dict[str, None]] = {name: {} for name in self.racks}
        self._members = defaultdict(list)
        for name, server in self.servers.items():
            self.free[self.places[name]].subtract(server.resources)
            self.residents[self.places[name]][name] = None
            self._members[server.group].append(name)
        self.moves = self.rules_broken = 0

    def fits(self, name: str, host: str) -> bool:
        size = self.servers[name].resources
        return all(self.free[host][each] >= amount for each, amount in size.items())

    def keeps_rule(self, name: str, host: str) -> bool:
        group = self.servers[name].group
        others = (
            (each for each in self._members[group] if each != name) if group else ()
        )
        return all(self.racks[self.places[each]] != self.racks[host] for each in others)

    def move(self, name: str, host: str) -> None:
        if not self.fits(name, host):
            raise RuntimeError(f"{name} does not fit on {host}")
        self.moves += 1
        self.rules_broken += not self.keeps_rule(name, host)
        source, size = self.places[name], self.servers[name].resources
        self.free[source].update(size)
        self.free[host].subtract(size)
        self.residents[host][name] = self.residents[source].pop(name)
        self.places[name] = host

    def follow(
        self, moves: Iterable[Mapping[str, str]], emptied: Collection[str] = ()
    ) -> None:
        for move in moves:
            if self.places[move["server"]] != move["from"]:
                raise RuntimeError(f"{move} starts from the wrong host")
            self.move(move["server"], move["to"])
        if any(self.residents[host] for host in emptied):
            raise RuntimeError("a host has not been emptied")

    @property
    def deviation(self) -> float:
        """The standard deviation of the hosts' use of memory, in percent."""
        free = [each[MEMORY] for each in self.free.values()]
        return 100 * statistics.pstdev(free) / nodes.USUAL_SIZE.memory_mb
