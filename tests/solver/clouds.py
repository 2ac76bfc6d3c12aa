"""Small clouds and requests for the solver's tests."""

from collections import Counter

from nova_holistic.model import hints
from nova_holistic.model.groups import Group, Member
from nova_holistic.model.hosts import Host, Inventory, Resource
from nova_holistic.model.problem import Kind, Option, Problem
from nova_holistic.model.rules import Mode
from nova_holistic.model.settings import Settings
from nova_holistic.solver.solver import Solver

LEVELS = ("zone", "rack", "power", "host")


def solver(**settings):
    return Solver(Settings(topology_levels=("rack", "power"), **settings))


class Cloud:
    """``Cloud(a=[4, 2])`` is a rack of two hosts, a1 and a2, with 4 and 2 free VCPU.

    The rack named ``bare`` is unlabelled.
    """

    def __init__(self, **racks):
        self.hosts = {}
        self.inventories = {}
        for rack, sizes in racks.items():
            for number, vcpus in enumerate(sizes, 1):
                labels = {} if rack == "bare" else {"rack": rack}
                self.add(f"{rack}{number}", vcpus, labels=labels)

    def add(self, name, vcpus, used=0, labels=(), **fields):
        labels = {"zone": "az1", **dict(labels)}
        self.hosts[name] = Host(name, name, labels=labels, **fields)
        self.inventories[Resource(name, "VCPU")] = Inventory(vcpus, used)

    def group(self, *rules, on=(), policy="soft-anti-affinity", max_per_host=1):
        """``on`` names the members' hosts; ``a1>b1`` is an unconfirmed move."""
        raw = dict(f"holistic:{rule}".split("=") for rule in rules)
        parsed = hints.parse(raw, LEVELS)
        parsed.check()
        members = tuple(Member(*map(self.hosts.get, m.split(">"))) for m in on)
        return Group(Mode(policy), parsed.rules, members, max_per_host)

    def kind(self, group=None, vcpus=1, source=None, **fields):
        options = tuple(
            Option(host, {Resource(name, "VCPU"): vcpus})
            for name, host in self.hosts.items()
            if name != source
        )
        source = self.hosts.get(source)
        return Kind(options=options, group=group, source=source, **fields)

    def problem(self, *requests, **fields):
        return Problem(requests=requests, inventories=self.inventories, **fields)


def hosts_of(plan, *requests):
    return sorted(
        assignment.option.host.name
        for request in requests or plan.placed
        for assignment in plan.placed[request]
    )


def racks_of(plan):
    return dict(Counter(name.rstrip("0123456789") for name in hosts_of(plan)))


class Capped:
    """A filter that lets each host take only so many servers."""

    def __init__(self, cap):
        self.cap = cap
        self.taken = Counter()

    def admit(self, kind, option):
        fits = self.taken[option.host] < self.cap
        self.taken[option.host] += fits
        return fits
