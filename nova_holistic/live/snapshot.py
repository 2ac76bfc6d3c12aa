"""Reading a whole running cloud into the offline format."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from nova_holistic.files.values import MOST_CHARACTERS
from nova_holistic.live import group_records, networks
from nova_holistic.live.cells import CellDown, all_cells
from nova_holistic.live.connection import THREADS, Connection
from nova_holistic.live.nodes import NodeReader, Track
from nova_holistic.live.unmatched_allocations import UnmatchedAllocations
from nova_holistic.model import hints, traffic
from nova_holistic.model.settings import Settings
from nova_holistic.model.text import natural_key
from nova_holistic.model.traffic import Flow
from nova_holistic.model.typos import fold
from nova_holistic.snapshot import flavors
from nova_holistic.snapshot.cloud import (
    BUSY,
    LOCKED,
    OPTED_OUT,
    Amounts,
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

#: Metadata keys that turn rebalancing off. Watcher honours the second one too.
_OPT_OUTS = ("holistic:rebalance", "optimize")
_NO = ("false", "no", "off", "never", "0")
_HOST = "OS-EXT-SRV-ATTR:host"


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
        # Nova lists a server before its claim is made. Reading the claims first
        # therefore never makes a new server's claim look like a leak.
        self._nodes = nodes = NodeReader(self._connection, settings)
        nodes.read(self._track)
        listed = self._servers(settings.get("holds", ()))
        groups = self._groups(listed)
        group_of = {member: g["id"] for g in groups for member in g["members"]}
        servers = [
            server
            for each in listed
            if (server := self._server(each, group_of.get(each["id"])))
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
            groups=list(map(_group, groups)),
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

    def _servers(self, holds: Collection[str]) -> list[Any]:
        """Lists every server, oldest first.

        Nova leaves a cell out of any page for which that cell is late. So each
        consumer in Placement that was not listed is asked for by its id.
        """
        find = self._compute.find
        found = list(
            self._compute.pages("/servers/detail", "servers", all_tenants="true")
        )
        missed = self._nodes.claims.keys() - {each["id"] for each in found} - {*holds}
        with ThreadPoolExecutor(THREADS) as pool:
            for each in pool.map(lambda key: find(f"/servers/{key}"), sorted(missed)):
                if each and each["server"]["status"] != "SOFT_DELETED":
                    found.append(each["server"])
        for each in found:
            if "name" not in each:
                raise CellDown(f"Nova has no answer about server {each['id']}")
        return sorted(found, key=lambda each: each.get("created") or "")

    def _flavors(self) -> Iterator[Flavor]:
        for each in self._compute.pages("/flavors/detail", "flavors", is_public="None"):
            yield Flavor(
                each["name"],
                each["vcpus"],
                each["ram"],
                each["disk"],
                extra_specs=_extra_specs(each),
                ephemeral=each["OS-FLV-EXT-DATA:ephemeral"],
                swap=int(each["swap"] or 0),
            )

    def _groups(self, servers: Sequence[Mapping[str, Any]]) -> list[Any]:
        """Lists every server group.

        Nova pages groups by offset, so one is missed if another is deleted meanwhile.
        A group that a server names, and that was not listed, is asked for by its id.
        """
        found: dict[str, Any] = {}
        while True:
            page = self._compute.get(
                "/os-server-groups", all_projects="true", offset=len(found)
            )
            if not (new := [g for g in page["server_groups"] if g["id"] not in found]):
                break
            found |= {group["id"]: group for group in new}
        stored = (each.get("scheduler_hints") or {} for each in servers)
        named = {key for each in stored for key in each.get("group", ())}
        for key in sorted(named - found.keys()):
            if each := self._compute.find(f"/os-server-groups/{key}"):
                found[each["server_group"]["id"]] = each["server_group"]
        return list(found.values())

    def _node(self, listed: Mapping[str, Any]) -> Node | None:
        host, claims = listed.get(_HOST), self._nodes.claims.get(listed["id"], {})
        # A server that is being built or moved counts where its claim is.
        is_busy = listed["status"] == "BUILD" or listed.get("OS-EXT-STS:task_state")
        claimed = (each for each in claims if is_busy or each.name == host)
        node = min(claimed, key=lambda each: each.name != host, default=None)
        if node or not host:
            return node
        name = listed.get("OS-EXT-SRV-ATTR:hypervisor_hostname") or host
        for each in self._nodes.by_root.values():
            if each.name == host and each.node in (None, name):
                return each
        return self._nodes.add_unlisted(host, name)

    def _server(self, listed: Mapping[str, Any], group: str | None) -> Server | None:
        """Returns None for a server whose boot failed."""
        flavor, node = listed.get("flavor") or {}, self._node(listed)
        if not node and listed["status"] in ("ERROR", "UNKNOWN"):
            return None
        claims = self._nodes.claims.get(listed["id"], {})
        amounts = claims.pop(node, None) if node else None
        return Server(
            name=listed["name"].strip() or listed["id"],
            id=listed["id"],
            host=node.name if node else None,
            node=node.node if node else None,
            group=group,
            project=listed["tenant_id"],
            user=listed["user_id"],
            status=listed["status"],
            flavor=flavor.get("original_name"),
            image=(listed.get("image") or {}).get("id"),
            zone=listed.get("pinned_availability_zone"),
            resources=dict(amounts or _amounts(listed)),
            hints=_hints(listed.get("scheduler_hints") or {}),
            extra_specs=_extra_specs(flavor),
            immovable=why_immovable(listed) if node else None,
        )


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


def _extra_specs(flavor: Mapping[str, Any]) -> dict[str, str]:
    specs = flavor.get("extra_specs") or {}
    return {key: value for key, value in specs.items() if key.strip() and value.strip()}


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
    if any(metadata.get(key) in _NO for key in _OPT_OUTS):
        return OPTED_OUT
    if listed.get("locked"):
        return LOCKED
    return BUSY if listed.get("OS-EXT-STS:task_state") else None


def _group(listed: Mapping[str, Any]) -> ServerGroup:
    most = int((listed["rules"] or {}).get("max_server_per_host", 1))
    name = listed["name"].strip() or listed["id"]
    return ServerGroup(name, listed["policy"], listed["id"], listed["project_id"], most)


def _hints(stored: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """The hints that the tools use, trimmed so that the file can always be read."""
    found: dict[str, list[str]] = defaultdict(list)
    for key in stored:
        if hints.is_ours(key) or key in hints.HOST_HINTS:
            values = (each.strip()[:MOST_CHARACTERS] or "?" for each in stored[key])
            found[key.strip()[:100].strip()] += values
    return dict(found)


def _amounts(listed: Mapping[str, Any]) -> Amounts:
    """The resources of a server that has no allocation, from its flavor."""
    flavor = defaultdict(int, listed.get("flavor") or {})
    root = flavor["disk"] if listed.get("image") else 0
    swap = int(flavor["swap"] or 0)
    sizes = Flavor(
        "", flavor["vcpus"], flavor["ram"], root, {}, flavor["ephemeral"], swap
    )
    return flavors.size(sizes, _extra_specs(flavor))
