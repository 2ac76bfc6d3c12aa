"""Reading a cloud file's ``networks``, and checking its servers' ports against them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

from nova_holistic.files import values
from nova_holistic.files.values import Invalid, list_of, mapping_of, record, text
from nova_holistic.model.text import quoted, some
from nova_holistic.model.typos import fold, nearest
from nova_holistic.snapshot.cloud import Cloud, Server
from nova_holistic.snapshot.network_entries import NetworkEntry, Port, Segment

_Entry = TypeVar("_Entry", NetworkEntry, Segment)

_segment = record(
    Segment,
    {
        **dict.fromkeys(("name", "id"), text),
        **dict.fromkeys(("hosts", "unlisted_hosts"), values.texts),
        "topology": mapping_of(values.texts),
        **dict.fromkeys(("addresses", "reserved", "free"), values.whole),
    },
    "name",
)
network = record(
    NetworkEntry,
    {
        **dict.fromkeys(("name", "id"), text),
        "segments": list_of(_segment),
        "free": values.whole,
        "assumed": values.flag,
    },
    "name",
)
_port = values.cached(
    record(Port, {"network": text, "segment": text, "fixed_ip": values.flag}, "network")
)


def ports(value: Any) -> tuple[Port, ...]:
    """Read a server's ``networks``: one entry, or a list. An entry may be a name."""

    def port(entry: Any) -> Port:
        return _port(entry) if type(entry) is dict else Port(text(entry))

    return tuple(list_of(port)(value)) if type(value) is list else (port(value),)


def named(entries: Sequence[_Entry], typed: str, what: str) -> _Entry:
    """The network or the segment that has this id, or else this name."""
    found = [each for each in entries if each.key == typed] or [
        each for each in entries if each.name == typed
    ]
    if len(found) > 1:
        ids = some((each.key for each in found), 3)
        raise Invalid(f"several {what}s are named {quoted(typed)}; give one of {ids}")
    if not found:
        names = [each.name for each in entries]
        advice = f"; did you mean {quoted(nearest(typed, names))}?" if names else ""
        raise Invalid(f"no {what} is named {quoted(typed)}{advice}")
    return found[0]


def ports_by_segment(servers: Iterable[Server]) -> Counter[tuple[str, str | None]]:
    """By the keys of a network and of a segment."""
    return Counter((p.network, p.segment) for each in servers for p in each.networks)


def check(cloud: Cloud) -> None:
    """Raise Invalid for a bad entry. Give the others their one form."""
    hosts = _HostFinder(cloud)
    _check_distinct(cloud.networks, "networks")
    for nth, entry in enumerate(cloud.networks):
        _check_distinct(entry.segments, "networks", nth, "segments")
        if entry.segments and entry.free is not None:
            raise Invalid("give it for each segment", "networks", nth, "free")
    for _, segment, key_path in _segments(cloud):
        try:
            segment.hosts, segment.topology = hosts.of(segment), {}
        except Invalid as error:
            raise error.under(*key_path) from None
    _resolve_ports(cloud)
    used = ports_by_segment(cloud.servers)
    for entry, segment, key_path in _segments(cloud):
        try:
            _check_addresses(segment, used[entry.key, segment.key])
        except Invalid as error:
            raise error.under(*key_path) from None


def _segments(
    cloud: Cloud,
) -> Iterator[tuple[NetworkEntry, Segment, tuple[str | int, ...]]]:
    for nth, entry in enumerate(cloud.networks):
        for position, segment in enumerate(entry.segments):
            yield entry, segment, ("networks", nth, "segments", position)


def _check_distinct(entries: Sequence[_Entry], *key_path: str | int) -> None:
    seen = set()
    for nth, entry in enumerate(entries):
        if entry.key in seen:
            raise Invalid(f"{quoted(entry.key)} is listed twice", *key_path, nth)
        seen.add(entry.key)


def _check_addresses(segment: Segment, ports: int) -> None:
    total, free = segment.addresses, segment.free
    if free is not None and segment.reserved:
        raise Invalid("give free or reserved, not both", "free")
    if total is None and segment.reserved:
        raise Invalid("it needs addresses", "reserved")
    if total is not None and ports + segment.reserved + (free or 0) > total:
        other = (
            f"{segment.reserved} are reserved" if free is None else f"{free} are free"
        )
        cause = f"{total} are too few: the servers have {ports}, and {other}"
        raise Invalid(cause, "addresses")
    if free is not None:
        # With no addresses at all, it would not be a segment for servers.
        segment.addresses = 1 if total is None else total
        segment.set_free(free, ports)


class _HostFinder:
    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        self._names = {node.name for node in cloud.hosts}
        self._domains = cache(self._list_domains)

    def of(self, segment: Segment) -> list[str]:
        """Its ``hosts``, and those that match its ``topology`` at every level."""
        for key in ("hosts", "unlisted_hosts"):
            for nth, name in enumerate(getattr(segment, key)):
                if name not in self._names:
                    raise Invalid(f"no host is named {quoted(name)}", key, nth)
        by_level = [self._in(*each) for each in segment.topology.items()]
        matching = sorted(set.intersection(*by_level)) if by_level else []
        return list(dict.fromkeys([*segment.hosts, *matching]))

    def _in(self, level: str, names: Sequence[str]) -> set[str]:
        if not (domains := self._domains(fold(level))):
            raise Invalid("no host has this level", "topology", level)
        for name in names:
            if name not in domains:
                cause = f"no host is in {quoted(name)}"
                advice = f"did you mean {quoted(nearest(name, domains))}?"
                raise Invalid(f"{cause}; {advice}", "topology", level)
        return {host for name in names for host in domains[name]}

    def _list_domains(self, folded_level: str) -> dict[str, list[str]]:
        domains = defaultdict(list)
        for node in self._cloud.hosts:
            for level, name in node.topology.items():
                if fold(level) == folded_level:
                    domains[name].append(node.name)
        return domains


def _resolve_ports(cloud: Cloud) -> None:
    """Name networks and segments by their keys. A server's host implies its segment."""
    at_host: dict[tuple[str, str], list[Segment]] = defaultdict(list)
    for entry, segment, _ in _segments(cloud):
        for host in segment.hosts:
            at_host[entry.key, host].append(segment)

    @cache
    def by_keys(port: Port) -> Port:
        entry = named(cloud.networks, port.network, "network")
        if not port.segment:
            return replace(port, network=entry.key)
        if not entry.segments:
            raise Invalid(f"{quoted(entry.name)} has no segments", "segment")
        if not port.fixed_ip:
            raise Invalid("a port with no address is on no segment", "segment")
        return Port(entry.key, named(entry.segments, port.segment, "segment").key)

    def on_host(port: Port, host: str | None) -> Port:
        if not (port.needs_address and host):
            return port
        if len(segments := at_host[port.network, host]) > 1:
            names = some((each.name for each in segments), 3)
            raise Invalid(f"give the segment, since {quoted(host)} is on {names}")
        return Port(port.network, segments[0].key) if segments else port

    for nth, server in enumerate(cloud.servers):
        resolved = []
        for position, port in enumerate(server.networks):
            try:
                resolved.append(on_host(by_keys(port), server.host))
            except Invalid as error:
                raise error.under("servers", nth, "networks", position) from None
        server.networks = tuple(resolved)
