"""Entries for servers that do not exist yet, with which questions of room are asked."""

import dataclasses
from collections.abc import Iterable, Sequence
from types import MappingProxyType
from typing import NamedTuple

from nova_holistic.files.values import Invalid
from nova_holistic.model import hints
from nova_holistic.model.errors import InputError
from nova_holistic.model.rules import Mode
from nova_holistic.model.text import quoted
from nova_holistic.model.typos import nearest
from nova_holistic.snapshot import flavors, network_reading
from nova_holistic.snapshot.cloud import (
    Cloud,
    Flavor,
    RawHints,
    Server,
    ServerGroup,
    Topic,
)
from nova_holistic.snapshot.network_entries import Port
from nova_holistic.snapshot.settings import settings_of

#: The name of the project, and of the group, that no existing server has.
NEW = "(new)"
_GROUP_HINT = "group"


class BootOptions(NamedTuple):
    """How the new servers are asked for."""

    hints: RawHints = MappingProxyType({})
    #: The policy of their new group.
    group_policy: Mode | None = None
    #: For each of their ports, the name or the id of its network.
    networks: Sequence[str] = ()


def sized_flavors(cloud: Cloud) -> list[Flavor]:
    return [each for each in cloud.flavors if flavors.size(each, each.extra_specs)]


def flavors_named(cloud: Cloud, names: Sequence[str]) -> list[Flavor]:
    """Without names, every flavor that has a size."""
    if not (known := {each.name: each for each in sized_flavors(cloud)}):
        raise InputError("the cloud has no flavor with vcpus, ram or disk")
    for name in names:
        if name not in known:
            raise InputError(
                f"no flavor with a size is named {quoted(name)}; did you mean "
                f"{quoted(nearest(name, known))}?"
            )
    return [known[name] for name in dict.fromkeys(names or known)]


def add_to(
    cloud: Cloud, wanted: Sequence[Flavor], options: BootOptions
) -> tuple[Cloud, list[Server]]:
    """Return the cloud with a hostless server of each flavor, and those servers.

    The two clouds share their other entries.
    """
    cloud = dataclasses.replace(cloud)
    stated = {key: each for key, each in options.hints.items() if key != _GROUP_HINT}
    parsed = hints.parse(stated, settings_of(cloud).levels)
    if parsed.errors:
        raise InputError(parsed.errors[0])
    group = _existing_group(cloud, options)
    if not group and (parsed.needing_a_group or options.group_policy):
        group = ServerGroup(NEW, options.group_policy or Mode.SOFT_ANTI_AFFINITY)
        cloud.groups = [*cloud.groups, group]
    # A hint can name only the servers of the project that boots.
    named = {key for each in parsed.references for key in each.targets}
    owners = [each.project for each in cloud.servers if each.id in named]
    if group and group.name != NEW:
        owners.insert(0, group.project)
    ports = tuple(_port(cloud, each) for each in options.networks)
    servers = [
        Server(
            f"{NEW} {each.name}",
            group=(group.id or group.name) if group else None,
            project=next(iter(owners), NEW),
            flavor=each.name,
            resources=flavors.size(each, each.extra_specs),
            hints=stated,
            extra_specs=each.extra_specs,
            networks=ports,
        )
        for each in wanted
    ]
    _leave_out_shared_disk(cloud, servers)
    cloud.servers = [*cloud.servers, *servers]
    return cloud, servers


def as_answered(servers: Iterable[Server]) -> list[Server]:
    """The servers as the scheduler saw their flavors: with no project of their own."""
    return [
        dataclasses.replace(s, project="") if s.project == NEW else s for s in servers
    ]


def _port(cloud: Cloud, network: str) -> Port:
    if any(each.assumed for each in cloud.networks):
        raise InputError("the file's networks are unknown; take a new snapshot")
    try:
        return Port(network_reading.named(cloud.networks, network, "network").key)
    except Invalid as error:
        raise InputError(str(error)) from None


def _existing_group(cloud: Cloud, options: BootOptions) -> ServerGroup | None:
    if not (keys := options.hints.get(_GROUP_HINT)):
        return None
    if options.group_policy:
        raise InputError("the hint group names a group that has its policy already")
    found = [each for each in cloud.groups if {each.id, each.name} & set(keys)]
    if len(found) != 1:
        raise InputError(f"{len(found)} groups have the id or name {quoted(keys[0])}")
    return found[0]


def _leave_out_shared_disk(cloud: Cloud, servers: Sequence[Server]) -> None:
    """A cloud file has no pools of disk, so it cannot tell when they are full."""
    if any(node.may_share_disk for node in cloud.hosts):
        cloud.leave_out(Topic.SIZE, "Disk was not counted, because hosts share it.")
        for server in servers:
            sizes = server.resources.items()
            server.resources = {name: n for name, n in sizes if name != "DISK_GB"}
