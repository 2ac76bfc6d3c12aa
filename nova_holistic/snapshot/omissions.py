"""Listing what a tool's verdict on a cloud leaves out."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from nova_holistic.model import hints
from nova_holistic.model.text import some
from nova_holistic.snapshot import (
    assumed_segments,
    extra_specs,
    flavors,
    settings,
    shared_disk,
)
from nova_holistic.snapshot.cloud import (
    Cloud,
    Eligibility,
    Omission,
    Server,
    Topic,
    is_uuid,
)
from nova_holistic.snapshot.eligibility import EligibilityTable

_ABOUT_PLACING = (Topic.FILTERS, Topic.EXTRA_SPEC, Topic.NUMA_PCI)
#: How the keys begin that Nova's prefilters and filters read from an aggregate.
_NOVA_PROPERTIES = (
    "trait:",
    "filter_tenant_id",
    "instance_type",
    "max_instances_per_host",
    "max_io_ops_per_host",
)
#: How the resource classes of a port's guaranteed bandwidth and packet rate begin.
_PORT_RESOURCES = ("NET_BW_", "NET_PACKET_RATE_")
#: The filters whose work the tools do from the file's own keys.
_COVERED_FILTERS = {
    "",
    "AllHostsFilter",
    "ComputeFilter",
    *hints.HOST_HINTS.values(),
    "ServerGroupAffinityFilter",
    "ServerGroupAntiAffinityFilter",
    extra_specs.AGGREGATE_FILTER,
}


def left_out(cloud: Cloud, servers: Collection[Server] = ()) -> list[Omission]:
    """``servers`` are those that the tool placed or moved, or tried to."""
    found = [*cloud.left_out, *settings.omissions(cloud), *_unknown_sizes(cloud)]
    found += (*_too_old(cloud), *assumed_segments.omissions(cloud))
    if not servers:
        return [each for each in found if each.what not in _ABOUT_PLACING]
    return [*found, *_unjudged(cloud, servers)]


def unseen_rules(cloud: Cloud) -> list[Omission]:
    """Those omissions under which the scheduler may refuse any server any host."""
    # Missing hosts and readings make the tools refuse more, and not less.
    others = {Topic.HOSTS, Topic.USAGE, Topic.SIZE}
    found = [*_too_old(cloud), *settings.omissions(cloud, "constraints")]
    found += assumed_segments.omissions(cloud)
    if cloud.eligibility:
        # Each server and host then shows whether it was answered for.
        others.add(Topic.FILTERS)
    else:
        gaps = _host_gaps(cloud, EligibilityTable(cloud))
        found += (Omission(Topic.FILTERS, message) for message in gaps)
    return [each for each in cloud.left_out if each.what not in others] + found


def server_gaps(
    cloud: Cloud, table: EligibilityTable, server: Server
) -> tuple[tuple[Topic, str], ...]:
    """What was not judged for one server. Each text goes before "for SERVER"."""
    return tuple(_gaps(cloud, table, server))


def has_unjudged_fit(server: Server, answer: Eligibility | None) -> bool:
    """Whether a host may refuse the server for its NUMA nodes, devices or the like."""
    if answer:
        return answer.needs_dry_run
    return any(map(extra_specs.is_unjudged, server.extra_specs))


def unjudged_fit(servers: Iterable[Server]) -> str:
    """What only a dry run can judge for these servers."""
    classes = (name for each in servers for name in each.resources)
    if any(name.startswith(_PORT_RESOURCES) for name in classes):
        return "NUMA, PCI and bandwidth fit"
    return "NUMA and PCI fit"


def _too_old(cloud: Cloud) -> Iterator[Omission]:
    """A snapshot of today has the scheduler's settings, or says why it has not."""
    if (
        not (cloud.scheduler or cloud.left_out)
        and any(node.hypervisor_version for node in cloud.hosts)
        and any(s.is_recorded and s.user and is_uuid(s.id or "") for s in cloud.servers)
    ):
        yield Omission(
            Topic.SETTINGS,
            "This snapshot is too old to have the scheduler's settings and policies.",
        )


def _names(servers: Collection[Server]) -> str:
    return some((server.name for server in servers), 5)


def _unknown_sizes(cloud: Cloud) -> Iterator[Omission]:
    if servers := list(filter(flavors.has_unknown_size, cloud.servers)):
        unknown = some(sorted({server.flavor or "" for server in servers}), 5)
        yield Omission(
            Topic.SIZE,
            f"The size of {_names(servers)} is unknown: flavors gives none for "
            f"{unknown}. Such a server is not placed, and the room that it takes is "
            "not counted.",
        )


def _unjudged(cloud: Cloud, servers: Collection[Server]) -> Iterator[Omission]:
    table = EligibilityTable(cloud)
    affected: dict[tuple[Topic, str], list[Server]] = defaultdict(list)
    for server in servers:
        for gap in _gaps(cloud, table, server):
            affected[gap].append(server)
    for (topic, message), those in affected.items():
        yield Omission(topic, f"{message} for {_names(those)}.")
    if users := shared_disk.SharedDisk(cloud).users(servers):
        yield Omission(Topic.SIZE, f"{shared_disk.NOT_COUNTED} for {_names(users)}.")
    for message in _host_gaps(cloud, table):
        yield Omission(Topic.FILTERS, message)


def _host_gaps(cloud: Cloud, table: EligibilityTable) -> Iterator[str]:
    if cloud.eligibility:
        unjudged = itertools.compress(cloud.hosts, ~table.is_judged)
        if names := [node.name for node in unjudged if node.up and node.enabled]:
            yield (
                f"Nova's filters were not run on {some(names, 5)}: added or edited "
                "after the scheduler answered."
            )
    elif not any(each.what == Topic.FILTERS for each in cloud.left_out):
        enabled = set(cloud.scheduler.get("enabled_filters", ()))
        if others := enabled - _COVERED_FILTERS:
            yield f"{some(sorted(others))} did not run."
        keys = {key for node in cloud.hosts for key in node.properties}
        if filtered := sorted(key for key in keys if key.startswith(_NOVA_PROPERTIES)):
            yield f"These properties of aggregates were not judged: {some(filtered)}."


def _gaps(
    cloud: Cloud, table: EligibilityTable, server: Server
) -> Iterator[tuple[Topic, str]]:
    for key in server.hints:
        if not hints.is_ours(key) and key not in hints.HOST_HINTS:
            yield Topic.FILTERS, f"The hint {key} was not judged"
    if answer := table.answer(server):
        if answer.needs_dry_run:
            yield Topic.NUMA_PCI, f"{unjudged_fit([server])} were not judged"
        if (server.image or server.project) and not table.own_answer(server):
            yield Topic.FILTERS, "Nova's filters saw no image and no project"
        return
    # An image with a UUID is a real one, whose properties the file does not have.
    if cloud.eligibility or is_uuid(server.image or ""):
        yield Topic.FILTERS, "The scheduler's answer on Nova's filters is missing"
    for key in filter(extra_specs.is_unjudged, server.extra_specs):
        yield Topic.EXTRA_SPEC, f"The extra spec {key} was not judged"
