"""Reading a whole running cloud into the offline format."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

from nova_holistic.live import group_records, networks
from nova_holistic.live.cells import all_cells
from nova_holistic.live.connection import Connection
from nova_holistic.live.listings import Listings
from nova_holistic.live.nodes import NodeReader
from nova_holistic.live.providers import Track
from nova_holistic.live.servers import ListedServer, extra_specs
from nova_holistic.live.unmatched_allocations import UnmatchedAllocations
from nova_holistic.model import traffic
from nova_holistic.model.settings import Settings
from nova_holistic.model.text import natural_key
from nova_holistic.model.traffic import Flow
from nova_holistic.model.typos import fold
from nova_holistic.snapshot.cloud import (
    BUSY,
    LOCKED,
    OPTED_OUT,
    Cloud,
    Flavor,
    Node,
    Omission,
    PolicyFile,
    RoleRule,
    Server,
    ServerGroup,
    Topic,
    TrafficLink,
)
from nova_holistic.wire import OPT_OUT_KEYS

_NO = ("false", "no", "off", "never", "0")


class SnapshotReader:
    def __init__(self, connection: Connection, track: Track) -> None:
        self._connection = connection
        self._compute = connection.compute
        self._track = track
        #: The nodes left out: Nova does not list them, and has no server there.
        self.unlisted: list[str] = []

    def take(self, settings: Mapping[str, Any], wanted: Sequence[str] = ()) -> Cloud:
        """``settings`` is the reply to ``GET /v1/settings``.

        The ``wanted`` networks are read even if they are not routed.
        """
        with all_cells(self._compute, settings.get("cells", {})):
            cloud = self._take(settings)
        held = settings.get("held_addresses", {})
        service, has_segments = self._connection.network, self._nodes.has_segments
        networks.add_to(cloud, service, held, wanted, has_segments)
        return cloud

    def _take(self, settings: Mapping[str, Any]) -> Cloud:
        self._nodes = nodes = NodeReader(self._connection, settings)
        listings = Listings(self._connection, has_api="unavailable" not in settings)
        # Nova lists a server before its claim is made. Reading the claims first
        # therefore never makes a new server's claim look like a leak.
        with nodes.reading(listings, self._track) as consumers:
            entries = listings.servers(consumers.difference(settings.get("holds", ())))
            listed = {
                each["id"]: ListedServer.of(each, why_immovable(each))
                for each in entries
            }
            named = {key for each in listed.values() for key in each.group_hint}
            groups = {each["id"]: each for each in listings.groups(named)}
        group_of = {m: key for key, each in groups.items() for m in each["members"]}
        servers = [
            server
            for key in sorted(listed, key=lambda key: (listed[key].created, key))
            if (server := self._server(key, listed[key], group_of.get(key)))
        ]
        self.unlisted = sorted(nodes.unlisted, key=natural_key)
        ids, hosts = {each.id for each in servers}, list(nodes.by_root.values())
        unmatched = UnmatchedAllocations(self._connection, nodes.by_root, nodes.trees)
        cloud = Cloud(
            levels=settings["levels"],
            default_rules=settings["default_rules"],
            scheduler=_options(settings),
            policies=[PolicyFile(**each) for each in settings.get("policies", ())],
            left_out=list(_omissions(settings)),
            hosts=hosts,
            flavors=list(self._flavors()),
            groups=sorted(map(_group, groups.values()), key=attrgetter("name", "id")),
            servers=servers,
            allocations=[
                *unmatched.on_nodes(nodes.claims),
                *unmatched.on_pools(nodes.unusual_pool_consumers, nodes.pools),
            ],
            ties=list(_ties(settings, ids)),
            links=list(_links(settings, ids, {each.name for each in hosts})),
        )
        group_records.add_to(cloud, self._connection, settings)
        return cloud

    def _flavors(self) -> Iterator[Flavor]:
        for each in self._compute.pages("/flavors/detail", "flavors", is_public="None"):
            yield Flavor(
                each["name"],
                each["vcpus"],
                each["ram"],
                each["disk"],
                extra_specs=extra_specs(each),
                ephemeral=each["OS-FLV-EXT-DATA:ephemeral"],
                swap=int(each["swap"] or 0),
            )

    def _node(self, listed: ListedServer, claims: Collection[Node]) -> Node | None:
        host = listed.host
        # A server that is being built or moved counts where its claim is.
        claimed = (each for each in claims if listed.is_busy or each.name == host)
        node = min(claimed, key=lambda each: each.name != host, default=None)
        if node or not host:
            return node
        return self._nodes.named(host, listed.hypervisor or host)

    def _server(
        self, uuid: str, listed: ListedServer, group: str | None
    ) -> Server | None:
        """Completes the server's entry. Returns None if its boot failed."""
        server = listed.server
        node = self._node(listed, self._nodes.claims.get(uuid, {}))
        if not node and server.status in ("ERROR", "UNKNOWN"):
            return None
        amounts = None
        if node:
            server.host, server.node = node.name, node.node
            amounts = self._nodes.claims[uuid].pop(node, None)
        else:
            server.immovable = None
        server.group, server.resources = group, dict(amounts or listed.size)
        return server


def _options(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A cloud file has keys of its own for the levels and the default rules."""
    options = dict(settings.get("scheduler", {}))
    if "cross_az_attach" in settings:
        options["cross_az_attach"] = settings["cross_az_attach"]
    options.pop("topology_levels", None)
    options.pop("default_rules", None)
    return options


def _omissions(settings: Mapping[str, Any]) -> Iterator[Omission]:
    if "scheduler" in settings:
        return
    why = settings.get("unavailable", "the scheduler is of an older release")
    yield Omission(Topic.SETTINGS, f"The scheduler's settings are unknown: {why}.")
    if "policies" not in settings:
        yield Omission(Topic.POLICIES, "The scheduler's policies are unknown.")
    yield Omission(Topic.FILTERS, "Nova's filters were not run.")


def _ties(
    settings: Mapping[str, Any], servers: Collection[str | None]
) -> Iterator[RoleRule]:
    levels = Settings(topology_levels=tuple(settings["levels"])).levels
    for each in settings.get("ties", ()):
        roles = [[s for s in role if s in servers] for role in each["roles"]]
        if any(roles) and each["level"] in levels:
            yield RoleRule(**{**each, "roles": list(filter(None, roles))})


def _links(
    settings: Mapping[str, Any], servers: Collection[str | None], hosts: Collection[str]
) -> Iterator[TrafficLink]:
    for each in settings.get("links", ()):
        held = {key: host for key, host in each["held"].items() if host in hosts}
        one, other = (
            [key for key in role if key in servers or key in held]
            for role in each["roles"]
        )
        whole = Flow(each["pattern"], each["roles"][0], each["roles"][1], each["mbps"])
        # The pairs that are left keep their shares.
        pairs = traffic.pairs(len(one), len(other), whole.is_within_role)
        if one and other and pairs:
            yield TrafficLink(
                [one, other], pairs * whole.pair_mbps, whole.pattern, held
            )


def why_immovable(listed: Mapping[str, Any]) -> str | None:
    """Why the rebalancer must pass over a server, whatever its status."""
    metadata = {key.lower(): fold(v) for key, v in listed.get("metadata", {}).items()}
    if any(metadata.get(key) in _NO for key in OPT_OUT_KEYS):
        return OPTED_OUT
    if listed.get("locked"):
        return LOCKED
    return BUSY if listed.get("OS-EXT-STS:task_state") else None


def _group(listed: Mapping[str, Any]) -> ServerGroup:
    most = int((listed["rules"] or {}).get("max_server_per_host", 1))
    name = listed["name"].strip() or listed["id"]
    return ServerGroup(name, listed["policy"], listed["id"], listed["project_id"], most)
