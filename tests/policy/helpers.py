"""Policies from text, and clouds to judge with them."""

from pathlib import Path

from nova_holistic.files.source import Source
from nova_holistic.offline.atlas import Atlas
from nova_holistic.offline.cloud import Cloud, Node, Server
from nova_holistic.offline.facts import CloudFacts
from nova_holistic.policy.judge import Judge
from nova_holistic.policy.loading import load_sources


def rulebook(text, name="p.dl", **others):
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
    return CloudFacts(Atlas(cloud))


def table(text, name="p:t", cloud=None):
    """The rows of one of the policy's tables."""
    rules = rulebook(text)
    return set(Judge(rules, cloud or facts([])).table(rules.tables[name]))
