"""Reading a cloud file, and checking that its entries agree with each other."""

import contextlib
import gc
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from nova_holistic.files import values
from nova_holistic.files.documents import Document
from nova_holistic.files.source import Source
from nova_holistic.files.values import (
    Invalid,
    cached,
    list_of,
    mapping_of,
    record,
    text,
)
from nova_holistic.model import hints, option_parsing
from nova_holistic.model.errors import ConfigurationError, InvalidHint
from nova_holistic.model.hosts import HOST, ZONE
from nova_holistic.model.option_parsing import MAX_LEVELS
from nova_holistic.model.rules import POLICIES
from nova_holistic.model.settings import DEFAULTS, Settings
from nova_holistic.model.text import quoted
from nova_holistic.model.ties import MODES
from nova_holistic.model.typos import fold, nearest
from nova_holistic.snapshot import (
    assumed_segments,
    flavors,
    group_entries,
    network_reading,
    scheduler_options,
)
from nova_holistic.snapshot.cloud import (
    VERSION,
    Allocation,
    Cloud,
    Eligibility,
    Flavor,
    Node,
    Omission,
    PolicyFile,
    Provider,
    RoleRule,
    Server,
    ServerGroup,
    TrafficLink,
)

MOST_MEGABYTES = 128


@contextlib.contextmanager
def without_gc() -> Iterator[None]:
    """Pause the garbage collector, which would walk millions of live objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@without_gc()
def read(path: Path) -> Cloud:
    document = Document(Source(path, MOST_MEGABYTES))
    try:
        cloud: Cloud = _reader()(document.root)
        _check(cloud)
    except Invalid as error:
        key_path = scheduler_options.trail_as_written(error.key_path, document.root)
        raise document.fault(key_path, str(error)) from None
    flavors.apply(cloud)
    if "networks" not in document.root:
        assumed_segments.add_to(cloud)
    scheduler_options.include_policy_dir(cloud, path.parent)
    return cloud


def _reader() -> values.Reader[Any]:
    amounts = cached(mapping_of(values.whole, _resource_class))
    raw_hints = cached(mapping_of(values.texts))
    provider = {
        "name": text,
        **dict.fromkeys(("capacity", "used"), amounts),
        "traits": values.texts,
    }
    host = {
        **dict.fromkeys(("name", "node", "cell", "hypervisor_type"), text),
        **dict.fromkeys(("enabled", "up", "mapped", "cell_disabled"), values.flag),
        **dict.fromkeys(("host_class", "checksum"), text),
        **dict.fromkeys(("max_instances", "max_io_ops"), values.whole),
        "hypervisor_version": values.whole,
        "shares_disk": values.flag,
        "providers": list_of(record(Provider, provider, "name")),
        **dict.fromkeys(("resources", "reserved"), amounts),
        "topology": cached(mapping_of(text)),
        "allocation_ratios": cached(mapping_of(values.number, _resource_class)),
        **dict.fromkeys(("traits", "aggregates"), values.texts),
        "properties": mapping_of(values.texts),
    }
    flavor = {
        **dict.fromkeys(("name", "eligibility", "checksum"), text),
        **dict.fromkeys(("vcpus", "ram", "disk", "ephemeral", "swap"), values.whole),
        "extra_specs": mapping_of(text),
    }
    group = {
        **dict.fromkeys(("name", "id", "project"), text),
        "policy": _policy,
        "max_server_per_host": _positive,
        "hints": raw_hints,
        "rules": mapping_of(lambda value: ",".join(values.texts(value))),
        "skipped_rules": list_of(text),
    }
    server = {
        **dict.fromkeys(("name", "id", "host", "node", "group", "project"), text),
        **dict.fromkeys(("user", "status", "flavor", "image", "zone"), text),
        "partition": _partition,
        "resources": amounts,
        "hints": raw_hints,
        "extra_specs": cached(mapping_of(text)),
        "networks": network_reading.ports,
        "usage": mapping_of(values.number),
        **dict.fromkeys(("immovable", "not_evacuable"), text),
        **dict.fromkeys(("eligibility", "checksum"), text),
    }
    allocation = {
        **dict.fromkeys(("consumer", "host", "node", "pool"), text),
        "resources": amounts,
        "leaked": values.flag,
        "doubt": text,
        "providers": list_of(text),
    }
    tie = {
        **dict.fromkeys(("name", "level", "pattern"), text),
        "rule": lambda value: _policy(value, MODES),
        "roles": list_of(values.texts),
        "domains": values.texts,
    }
    link = {
        "roles": _two_roles,
        "mbps": values.number,
        "pattern": text,
        "held": mapping_of(text),
    }
    answer = {
        "name": text,
        **dict.fromkeys(("only", "excluded"), values.texts),
        "needs_dry_run": values.flag,
    }
    policy = {"file": text, "text": _policy_text}
    omission = dict.fromkeys(("what", "message"), text)
    cloud = {
        "scheduler": scheduler_options.read,
        "policies": list_of(record(PolicyFile, policy, "file", "text")),
        "left_out": list_of(record(Omission, omission, "what", "message")),
        "eligibility": list_of(record(Eligibility, answer, "name")),
        "links": list_of(record(TrafficLink, link, "roles", "mbps")),
        "ties": list_of(record(RoleRule, tie, "name", "level", "rule", "roles")),
        "version": _version,
        "levels": values.texts,
        "default_rules": values.texts,
        "hosts": list_of(record(Node, host, "name")),
        "networks": list_of(network_reading.network),
        "flavors": list_of(record(Flavor, flavor, "name")),
        "groups": list_of(record(ServerGroup, group, "name", "policy")),
        "servers": list_of(record(Server, server, "name")),
        "allocations": list_of(record(Allocation, allocation, "consumer")),
    }
    return record(Cloud, cloud, "hosts")


def _version(value: Any) -> int:
    if values.whole(value) != VERSION:
        raise Invalid(f"this release reads version {VERSION} only")
    return VERSION


def _policy_text(value: Any) -> str:
    """Keep it as it is. Its length and syntax are checked when it is loaded."""
    return value if type(value) is str else text(value)


def _resource_class(name: str) -> str:
    return text(name).upper()


def _two_roles(value: Any) -> list[list[str]]:
    if len(roles := list_of(values.texts)(value)) != 2:
        raise Invalid("expected two lists of servers")
    one, other = map(sorted, roles)
    if one == other:
        return [roles[0], roles[0]]
    if set(one) & set(other):
        raise Invalid("the two lists must be the same, or have no server in common")
    return roles


def _positive(value: Any) -> int:
    if not (number := values.whole(value)):
        raise Invalid("it must be at least 1")
    return number


def _partition(value: Any) -> str:
    try:
        return hints.partition_name(text(value))
    except InvalidHint as error:
        raise Invalid(str(error)) from None


def _policy(value: Any, choices: Sequence[str] = POLICIES) -> str:
    if (policy := fold(text(value)).replace("_", "-")) not in choices:
        raise Invalid(
            f"{quoted(value)} is unknown; did you mean {nearest(value, choices)}?"
        )
    return policy


def _check(cloud: Cloud) -> None:
    scheduler_options.merge_top_level(cloud)
    _normalise_levels(cloud)
    levels = Settings(topology_levels=tuple(cloud.levels)).levels
    try:
        option_parsing.parse_default_rules(cloud.default_rules, levels)
    except ConfigurationError as error:
        raise Invalid(str(error), "default_rules") from None
    nodes = _distinct("hosts", [(each.name, each.node) for each in cloud.hosts])
    groups = _distinct("groups", [each.id or each.name for each in cloud.groups])
    servers = _distinct("servers", [each.id or each.name for each in cloud.servers])
    _check_ties(cloud.ties, servers, levels)
    _check_links(cloud.links, servers, {each.name for each in cloud.hosts})
    group_entries.check(cloud, levels)
    _check_eligibility(cloud)
    scheduler_options.check(cloud)
    _check_hosts("servers", cloud.servers, nodes)
    _check_hosts("allocations", cloud.allocations, nodes)
    network_reading.check(cloud)
    for nth, allocation in enumerate(cloud.allocations):
        if not (allocation.host or allocation.pool):
            raise Invalid("host is missing", "allocations", nth)

    names = Counter(group.name for group in cloud.groups)
    ids = {g.name: g.id for g in cloud.groups if names[g.name] == 1}
    for nth, server in enumerate(cloud.servers):
        if server.partition and not server.group:
            raise Invalid("it needs a group", "servers", nth, "partition")
        if server.group and server.group not in groups:
            if server.group not in ids:
                cause = f"no single group is named {quoted(server.group)}"
                raise Invalid(cause, "servers", nth, "group")
            server.group = ids[server.group]


def _normalise_levels(cloud: Cloud) -> None:
    """Give each level one spelling. If none are listed, take those of the hosts."""
    known = {fold(level): level for level in (ZONE, *cloud.levels)}
    _check_levels([level for level in cloud.levels if fold(level) != ZONE], "levels")
    for nth, node in enumerate(cloud.hosts):
        for key in node.topology:
            if fold(key) not in known:
                key_path = ("hosts", nth, "topology", key)
                if cloud.levels:
                    raise Invalid("it is not among the file's levels", *key_path)
                known[fold(key)] = key.lower()
                _check_levels(list(known.values())[1:], *key_path)
        topology = {known[fold(key)]: name for key, name in node.topology.items()}
        if len(topology) < len(node.topology):
            raise Invalid("a level is given twice", "hosts", nth, "topology")
        node.topology = topology
    fallback = cloud.scheduler.get("topology_levels", DEFAULTS.topology_levels)
    cloud.levels = list(known.values())[1:] or list(filter(None, fallback))


def _check_levels(levels: Sequence[str], *key_path: str | int) -> None:
    if len(levels) > MAX_LEVELS:
        raise Invalid(f"there can be {MAX_LEVELS} levels at most", *key_path)
    try:
        option_parsing.check_levels(levels)
    except ConfigurationError as error:
        raise Invalid(str(error), *key_path) from None


def _distinct(section: str, keys: Sequence[Hashable]) -> set[Hashable]:
    """Return the keys as a set. A key that is listed twice is an error."""
    seen: set[Hashable] = set()
    for nth, key in enumerate(keys):
        if key in seen:
            name = key[0] if isinstance(key, tuple) else key
            raise Invalid(f"{quoted(name)} is listed twice", section, nth)
        seen.add(key)
    return seen


def _check_eligibility(cloud: Cloud) -> None:
    names = _distinct("eligibility", [each.name for each in cloud.eligibility])
    for nth, answer in enumerate(cloud.eligibility):
        if answer.only and answer.excluded:
            raise Invalid("give only or excluded, not both", "eligibility", nth)
    sections: dict[str, Sequence[Server | Flavor]]
    sections = {"servers": cloud.servers, "flavors": cloud.flavors}
    for section, entries in sections.items():
        for nth, entry in enumerate(entries):
            if entry.eligibility and entry.eligibility not in names:
                cause = f"no answer is named {quoted(entry.eligibility)}"
                raise Invalid(cause, section, nth, "eligibility")


def _check_ties(
    ties: Iterable[RoleRule], servers: Collection[Any], levels: Sequence[str]
) -> None:
    for nth, tie in enumerate(ties):
        if tie.level not in levels:
            raise Invalid("it is not among the file's levels", "ties", nth, "level")
        for name in (each for role in tie.roles for each in role):
            if name not in servers:
                raise Invalid(
                    f"no server is named {quoted(name)}", "ties", nth, "roles"
                )


def _check_links(
    links: Iterable[TrafficLink], servers: Collection[Any], hosts: Collection[str]
) -> None:
    for nth, link in enumerate(links):
        for name in (each for role in link.roles for each in role):
            if name not in servers and name not in link.held:
                cause = f"no server is named {quoted(name)}"
                raise Invalid(cause, "links", nth, "roles")
        for host in link.held.values():
            if host not in hosts:
                raise Invalid(f"no host is named {quoted(host)}", "links", nth, "held")


def _check_hosts(
    section: str, entries: Iterable[Server | Allocation], nodes: Collection[Any]
) -> None:
    for nth, entry in enumerate(entries):
        if entry.host and (entry.host, entry.node) not in nodes:
            cause = f"no host is named {quoted(entry.host)}"
            if any(name == entry.host for name, _ in nodes):
                cause = f"give the node of {quoted(entry.host)} as its entry has it"
            raise Invalid(cause, section, nth, HOST)
