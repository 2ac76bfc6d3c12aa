"""Policies from text, and clouds to judge with them."""

from pathlib import Path

from nova_holistic.files.source import Source
from nova_holistic.policy.evaluator import PolicyEvaluator
from nova_holistic.policy.loading import load_sources
from nova_holistic.snapshot.cloud import Cloud, Node, Server
from nova_holistic.snapshot.facts import SnapshotFacts
from nova_holistic.snapshot.state import SnapshotState


def policy_set(text, name="p.dl", **others):
    files = {name: text} | {f"{stem}.dl": each for stem, each in others.items()}
    return load_sources(Source(Path(n), 1, each.encode()) for n, each in files.items())


def node(name, memory=1000, zone="az1", **fields):
    """The rack is the name up to its dash."""
    topology = {"zone": zone, "rack": name.partition("-")[0]}
    resources = {"VCPU": 100, "MEMORY_MB": memory}
    return Node(name, topology=topology, resources=resources, **fields)


def server(name, host, memory=100, used=None, **fields):
    usage = {} if used is None else {"memory": used}
    resources = {"VCPU": 1, "MEMORY_MB": memory}
    return Server(name, host=host, resources=resources, usage=usage, **fields)


def facts(hosts, servers=(), **fields):
    hosts = [node(each) if isinstance(each, str) else each for each in hosts]
    cloud = Cloud(levels=["rack"], hosts=hosts, servers=servers, **fields)
    return SnapshotFacts(SnapshotState(cloud))


def table(text, name="p:t", cloud=None):
    """The rows of one of the policy's tables."""
    rules = policy_set(text)
    return set(PolicyEvaluator(rules, cloud or facts([])).table(rules.tables[name]))
