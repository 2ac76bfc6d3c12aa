"""Giving a server the size and the extra specs of its flavor."""

from collections import Counter
from collections.abc import Mapping
from functools import cache

from nova_holistic.model import hints
from nova_holistic.snapshot import provider_trees
from nova_holistic.snapshot.cloud import Amounts, Cloud, Flavor, Server


def apply(cloud: Cloud) -> None:
    """Fill in the servers. What a server's own entry says comes first."""
    by_name = {flavor.name: flavor for flavor in cloud.flavors}
    specs_of = cache(_extra_specs)
    for server in cloud.servers:
        # Nova keeps a copy of the flavor with each server, and the flavor may have been
        # changed since. Where a snapshot has all of that copy, nothing is added to it.
        is_complete = server.is_recorded and (server.eligibility or cloud.left_out)
        if not is_complete and (flavor := by_name.get(server.flavor or "")):
            specs, own = specs_of(flavor, server.is_recorded), server.extra_specs
            server.extra_specs = {**specs, **own} if own else specs
            server.resources = server.resources or size(flavor, server.extra_specs)


def _extra_specs(flavor: Flavor, is_recorded: bool) -> Mapping[str, str]:
    """An older snapshot has a server's rules and traits, and no other extra specs."""
    return {
        key: value
        for key, value in flavor.extra_specs.items()
        if not (is_recorded and (hints.is_ours(key) or provider_trees.is_request(key)))
    }


def size(flavor: Flavor, extra_specs: Mapping[str, str]) -> Amounts:
    """What a server of the flavor takes in Placement, if it boots from an image."""
    disk = flavor.disk + flavor.ephemeral + -(-flavor.swap // 1024)
    is_pinned = extra_specs.get("hw:cpu_policy") == "dedicated"
    cpu = "PCPU" if is_pinned else "VCPU"
    amounts = {cpu: flavor.vcpus, "MEMORY_MB": flavor.ram, "DISK_GB": disk}
    asked: Counter[str] = Counter()
    for name, amount in provider_trees.resources_in(extra_specs):
        asked[name] += amount
    if asked.keys() & {"VCPU", "PCPU"}:
        del amounts[cpu]
    return {name: amount for name, amount in {**amounts, **asked}.items() if amount}


def has_unknown_size(server: Server) -> bool:
    """Whether it has no resources, and a flavor that the file gives no size for."""
    return bool(server.flavor) and not server.resources
