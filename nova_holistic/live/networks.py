"""Reading a cloud's routed networks from Neutron, in a few calls for them all."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from nova_holistic.live import agents
from nova_holistic.live.service import CloudError, Service
from nova_holistic.model import neutron
from nova_holistic.model.networks import PLENTY
from nova_holistic.model.neutron import Json
from nova_holistic.model.text import natural_key, some
from nova_holistic.snapshot import assumed_segments
from nova_holistic.snapshot.cloud import Cloud, Topic
from nova_holistic.snapshot.network_entries import NetworkEntry, Port, Segment
from nova_holistic.snapshot.network_reading import ports_by_segment

_PAGE = 1000
#: The most ids in one query. Web servers refuse a URL of over 8 KiB.
_MOST_IDS = 100


#: By network and then by host, the addresses that patterns' holds will take.
Held = Mapping[str, Mapping[str, int]]


def add_to(
    cloud: Cloud,
    service: Service,
    held: Held,
    wanted: Sequence[str],
    has_segments: bool,
) -> None:
    """Add the routed networks, the shared ones, and those ``wanted`` by name or id.

    ``has_segments`` tells whether Nova or Placement knows of a segment. If not, and no
    network is wanted, Neutron is not called.
    """
    if not (has_segments or wanted):
        return
    try:
        answers = _Answers(service, wanted, has_segments)
    except CloudError as error:
        if wanted:
            raise
        cloud.leave_out(Topic.NETWORKS, f"The routed networks were not read: {error}.")
        assumed_segments.add_to(cloud)
        return
    hosts = assumed_segments.in_aggregates(cloud)
    entries = (answers.entry(key, hosts) for key in answers.counts)
    cloud.networks = sorted(entries, key=lambda each: (each.name, each.key))
    _add_ports(cloud, answers.ports, answers.by_subnet)
    _add_unlisted_hosts(cloud, answers)
    _guess_missing_hosts(cloud, answers.without_ipv4())
    _count_ports(cloud, held)


class _Answers:
    """All that is asked of Neutron. It raises CloudError."""

    def __init__(
        self, service: Service, wanted: Sequence[str], expects_segments: bool
    ) -> None:
        self._service = service
        subnets = list(self._list("subnets", neutron.SUBNET_FIELDS))
        # Neutron does not refuse a list to a user who lacks the rights. It shows less.
        if expects_segments and not any("segment_id" in each for each in subnets):
            raise CloudError("Neutron shows this user no subnet's segment")
        self._subnets = defaultdict(list)
        for each in subnets:
            self._subnets[each["network_id"]].append(each)
        self.by_subnet = neutron.segments_by_subnet(subnets)
        routed = sorted({s["network_id"] for s in subnets if s["id"] in self.by_subnet})

        fields = ("id", "name")
        networks = [
            *self._having("networks", fields, "id", [*routed, *wanted]),
            *self._having("networks", fields, "name", wanted),
            *self._list("networks", fields, shared="true"),
        ]
        segments = list(
            self._having(
                "segments", (*fields, "physical_network"), "network_id", routed
            )
        )
        self._physical = {each["id"]: each["physical_network"] for each in segments}
        self._names = {each["id"]: _name(each) for each in (*networks, *segments)}
        ports = list(self._having("ports", neutron.PORT_FIELDS, "network_id", routed))
        # These are read after the ports, so they count every port that was listed.
        self.counts = self._availabilities(sorted({each["id"] for each in networks}))
        # A network may have been deleted meanwhile.
        self.ports = [each for each in ports if each["network_id"] in self.counts]

    def _list(self, what: str, fields: Sequence[str], **query: Any) -> Iterator[Json]:
        path = f"/v2.0/{what}"
        return self._service.pages(path, what, fields=fields, limit=_PAGE, **query)

    def _having(
        self, what: str, fields: Sequence[str], key: str, values: Sequence[str]
    ) -> Iterator[Json]:
        for batch in _batches(values):
            yield from self._list(what, fields, **{key: batch})

    def _availabilities(self, networks: Sequence[str]) -> dict[str, Json]:
        """By network. Neutron does not page this list."""
        path, key = "/v2.0/network-ip-availabilities", "network_ip_availabilities"
        found = {
            each["network_id"]: each
            for batch in _batches(networks)
            for each in self._service.get(path, network_id=batch)[key]
        }
        if networks and not found:
            raise CloudError("Neutron shows this user no network's free addresses")
        return found

    def entry(self, network: str, hosts: Mapping[str, Sequence[str]]) -> NetworkEntry:
        """Its segments have ``free``, until ``_count_ports`` has been called."""
        entry, subnets = NetworkEntry(self._names[network], network), self._subnets
        segments = []
        for key, its in neutron.addresses(
            subnets[network], self.counts[network]
        ).items():
            segments.append(Segment(self._names.get(key, key), key, hosts.get(key, ())))
            if its.free < PLENTY:
                segments[-1].addresses, segments[-1].free = its
        entry.segments = sorted(segments, key=lambda each: natural_key(each.name))
        if not segments:
            # Its subnets give addresses as those of one segment do.
            as_one = [{**each, "segment_id": network} for each in subnets[network]]
            for its in neutron.addresses(as_one, self.counts[network]).values():
                entry.free = its.free if its.free < PLENTY else None
        return entry

    def wired_hosts(self) -> dict[str, set[str]]:
        """By segment, the hosts that have an agent on its physical network."""
        listed = []
        try:
            for each in self._list("agents", agents.FIELDS):
                listed.append(each)
        except CloudError:
            # OVN gives all its agents in the first page, and again in the next.
            if len(listed) < _PAGE:
                raise
        hosts = agents.hosts_by_physical_network(listed)
        return {key: hosts.get(name, set()) for key, name in self._physical.items()}

    def without_ipv4(self) -> set[str]:
        """The segments for which Neutron makes no aggregate."""
        subnets = (each for its in self._subnets.values() for each in its)
        ipv4 = neutron.segments_by_subnet(s for s in subnets if s["ip_version"] == 4)
        return set(self.by_subnet.values()).difference(ipv4.values())


def _batches(values: Sequence[str]) -> Iterator[Sequence[str]]:
    return (values[n : n + _MOST_IDS] for n in range(0, len(values), _MOST_IDS))


def _name(listed: Json) -> str:
    names = ((listed.get(key) or "").strip() for key in ("name", "physical_network"))
    return str(next(filter(None, names), listed["id"]))


def _add_ports(
    cloud: Cloud, ports: Iterable[Json], by_subnet: Mapping[str, str]
) -> None:
    servers = {each.id: each for each in cloud.servers}
    for port in sorted(ports, key=lambda each: each["network_id"]):
        if server := servers.get(port["device_id"]):
            network = port["network_id"]
            segments = sorted(neutron.segments_of_port(port, by_subnet))
            addressed = tuple(Port(network, each) for each in segments)
            # Its subnet may be too new to have been listed.
            has_address = bool(port["fixed_ips"]) or neutron.needs_address(port)
            server.networks += addressed or (Port(network, fixed_ip=has_address),)


def _add_unlisted_hosts(cloud: Cloud, answers: _Answers) -> None:
    # A segment that has no address for a server needs no aggregate.
    segments = [s for n in cloud.networks for s in n.segments if s.addresses != 0]
    try:
        wired = answers.wired_hosts() if segments else {}
    except CloudError as error:
        message = (
            f"The segments' aggregates were not checked for missing hosts: {error}."
        )
        cloud.leave_out(Topic.HOSTS, message)
        return
    # Nova lets an aggregate have only these.
    computes = {n.name for n in cloud.hosts if n.mapped and not n.is_bare_metal}
    for segment in segments:
        lacking = computes.intersection(wired.get(segment.key, ())) - {*segment.hosts}
        segment.unlisted_hosts = sorted(lacking, key=natural_key)


def _guess_missing_hosts(cloud: Cloud, without_ipv4: set[str]) -> None:
    """A segment with no aggregate has at least the hosts that its servers are on."""
    hosts: dict[str | None, set[str]] = {each: set() for each in without_ipv4}
    for server in cloud.servers:
        for port in server.networks:
            if server.host:
                hosts.setdefault(port.segment, set()).add(server.host)
    segments = (each for entry in cloud.networks for each in entry.segments)
    if guessed := [each for each in segments if not each.hosts and each.key in hosts]:
        for segment in guessed:
            segment.hosts = sorted(hosts[segment.key], key=natural_key)
        names = some((each.name for each in guessed), 5)
        cloud.leave_out(
            Topic.HOSTS,
            f"No aggregate lists the hosts of the segments {names}. Only the hosts "
            "that have their servers are taken to be on them.",
        )


def _count_ports(cloud: Cloud, held: Held) -> None:
    """A hold counts as if it had its addresses, and so does a port being bound."""
    segment_at = {
        (entry.key, host): segment.key
        for entry in cloud.networks
        for segment in entry.segments
        for host in segment.hosts
    }
    listed = ports_by_segment(cloud.servers)
    for server in cloud.servers:
        server.networks = tuple(
            Port(each.network, segment_at.get((each.network, server.host or "")))
            if each.needs_address
            else each
            for each in server.networks
        )
    used, promised = ports_by_segment(cloud.servers), Counter[object]()
    for network, by_host in held.items():
        for host, count in by_host.items():
            promised[network, segment_at.get((network, host))] += count
    for entry in cloud.networks:
        for segment in entry.segments:
            if segment.free is not None:
                key = entry.key, segment.key
                pending = used[key] - listed[key] + promised[key]
                segment.set_free(max(0, segment.free - pending), used[key])
