"""Reading a whole running cloud into the offline format."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from nova_holistic.files.values import MOST_CHARACTERS
from nova_holistic.live.aggregates import label_hosts
from nova_holistic.live.connection import Connection
from nova_holistic.live.strays import Strays
from nova_holistic.model import hints
from nova_holistic.model.hosts import property_of
from nova_holistic.model.settings import Settings
from nova_holistic.model.typos import fold
from nova_holistic.offline.cloud import (
    Cloud,
    Flavor,
    Node,
    Server,
    ServerGroup,
    Tie,
)

_THREADS = 8
#: The second is the key that Watcher honours.
_OPT_OUTS = ("holistic:rebalance", "optimize")
_NO = ("false", "no", "off", "never", "0")

#: Wraps a list of work, to show how far it has got.
Track = Callable[[Iterator[Any], int], Iterator[Any]]


class _Holding(NamedTuple):
    """What a node's tree of providers has, and has given out."""

    inventories: list[tuple[str, Mapping[str, Any]]]
    traits: list[str]
    claims: Mapping[str, Counter[str]]


class Snapshot:
    def __init__(self, connection: Connection, track: Track) -> None:
        self._connection = connection
        self._compute, self._placement = connection.compute, connection.placement
        self._track = track
        self._trees: dict[str, list[str]] = defaultdict(list)
        self._nodes: dict[str, Node] = {}
        #: By consumer, what it holds on each node.
        self._claims: dict[str, dict[Node, Counter[str]]] = defaultdict(dict)

    def take(self, settings: Mapping[str, Any]) -> Cloud:
        """``settings`` are the scheduler's."""
        # Claims first: a server is listed before its claim is made.
        self._read_nodes(settings["levels"], settings.get("cells", {}))
        groups, group_of = [], dict[str, str]()
        for group in self._groups():
            groups.append(_group(group))
            group_of |= dict.fromkeys(group["members"], group["id"])
        listed = self._compute.pages("/servers/detail", "servers", all_tenants="true")
        servers = [
            server
            for each in sorted(listed, key=lambda each: each.get("created") or "")
            if (server := self._server(each, group_of.get(each["id"])))
        ]
        return Cloud(
            levels=settings["levels"],
            default_rules=settings["default_rules"],
            hosts=list(self._nodes.values()),
            flavors=list(self._flavors()),
            groups=groups,
            servers=servers,
            allocations=list(
                Strays(self._connection, self._nodes, self._trees).among(self._claims)
            ),
            ties=list(_ties(settings, {each.id for each in servers})),
        )

    def _read_nodes(
        self, levels: Sequence[str], cells: Mapping[str, list[str]]
    ) -> None:
        for each in self._placement.get("/resource_providers")["resource_providers"]:
            self._trees[each["root_provider_uuid"]].append(each["uuid"])
        listed = sorted(
            self._compute.pages("/os-hypervisors/detail", "hypervisors"),
            key=lambda each: (each["service"]["host"], each["hypervisor_hostname"]),
        )
        aggregates, names = self._connection.aggregates(), defaultdict(list)
        hosts = label_hosts(self._connection.compute_hosts(), aggregates, levels)
        for aggregate in aggregates:
            for name in aggregate["hosts"]:
                names[name].append(aggregate["name"])
        cell_of = {name: cell for cell, its in cells.items() for name in its}
        nodes_of = Counter(each["service"]["host"] for each in listed)
        with ThreadPoolExecutor(_THREADS) as pool:
            holdings = self._track(
                pool.map(self._holding, (each["id"] for each in listed)), len(listed)
            )
            for each, holding in zip(listed, holdings, strict=True):
                name = each["service"]["host"]
                node = self._nodes[each["id"]] = Node(
                    name,
                    each["hypervisor_hostname"] if nodes_of[name] > 1 else None,
                    enabled=each["status"] == "enabled",
                    up=each["state"] == "up",
                    cell=cell_of.get(name, ""),
                    traits=holding.traits,
                    aggregates=names[name],
                )
                if host := hosts.get(name):
                    node.topology = host.labels
                    shown = set(map(property_of, host.labels))
                    node.properties = {
                        key: sorted(values)
                        for key, values in host.properties.items()
                        if values and key not in shown
                    }
                _add_inventories(node, holding.inventories)
                for consumer, amounts in holding.claims.items():
                    self._claims[consumer][node] = amounts

    def _holding(self, root: str) -> _Holding:
        inventories, claims = [], defaultdict[str, Counter[str]](Counter)

        def read(provider: str, what: str) -> Any:
            found = self._placement.find(f"/resource_providers/{provider}/{what}")
            return found[what] if found else {}

        for provider in self._trees.get(root, ()):
            inventories += read(provider, "inventories").items()
            for consumer, held in read(provider, "allocations").items():
                claims[consumer].update(held["resources"])
        return _Holding(inventories, sorted(read(root, "traits")), claims)

    def _flavors(self) -> Iterator[Flavor]:
        for each in self._compute.pages("/flavors/detail", "flavors", is_public="None"):
            specs = {k: v for k, v in each.get("extra_specs", {}).items() if v.strip()}
            yield Flavor(each["name"], each["vcpus"], each["ram"], each["disk"], specs)

    def _groups(self) -> Iterator[Any]:
        seen: set[str] = set()
        while True:
            page = self._compute.get(
                "/os-server-groups", all_projects="true", offset=len(seen)
            )
            if not (new := [g for g in page["server_groups"] if g["id"] not in seen]):
                return
            seen.update(group["id"] for group in new)
            yield from new

    def _server(self, listed: Mapping[str, Any], group: str | None) -> Server | None:
        """None for a failed boot, or for a server whose host is not listed."""
        flavor, host = listed.get("flavor") or {}, listed.get("OS-EXT-SRV-ATTR:host")
        claims = self._claims.get(listed["id"], {})
        # A server that is being built or moved counts where its claim is.
        is_busy = listed["status"] == "BUILD" or listed.get("OS-EXT-STS:task_state")
        claimed = (each for each in claims if is_busy or each.name == host)
        node = min(claimed, key=lambda each: each.name != host, default=None)
        if host and not node:
            names = (None, listed.get("OS-EXT-SRV-ATTR:hypervisor_hostname"))
            own = (
                n for n in self._nodes.values() if n.name == host and n.node in names
            )
            node = next(own, None)
        if not node and (host or listed["status"] in ("ERROR", "UNKNOWN")):
            return None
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
            hints=_our_hints(listed.get("scheduler_hints") or {}),
            extra_specs={
                key: value
                for key, value in (flavor.get("extra_specs") or {}).items()
                if value.strip() and (hints.is_ours(key) or key.startswith("trait:"))
            },
            immovable=why_immovable(listed) if node else None,
        )


def _ties(
    settings: Mapping[str, Any], servers: Collection[str | None]
) -> Iterator[Tie]:
    levels = Settings(topology_levels=tuple(settings["levels"])).levels
    for each in settings.get("ties", ()):
        roles = [[s for s in role if s in servers] for role in each["roles"]]
        if any(roles) and each["level"] in levels:
            yield Tie(**{**each, "roles": list(filter(None, roles))})


def why_immovable(listed: Mapping[str, Any]) -> str | None:
    """Why the rebalancer must pass over a server, whatever its status."""
    metadata = {key.lower(): fold(v) for key, v in listed.get("metadata", {}).items()}
    if any(metadata.get(key) in _NO for key in _OPT_OUTS):
        return "opted out"
    if listed.get("locked"):
        return "locked"
    return "busy" if listed.get("OS-EXT-STS:task_state") else None


def _add_inventories(node: Node, inventories: Sequence[tuple[str, Any]]) -> None:
    """Child providers are added to their root."""
    total, reserved, capacity = (
        Counter[str](),
        Counter[str](),
        defaultdict[str, float](float),
    )
    for name, each in inventories:
        total[name] += each["total"]
        reserved[name] += each["reserved"]
        capacity[name] += (each["total"] - each["reserved"]) * each["allocation_ratio"]
    node.resources, node.reserved = dict(total), dict(+reserved)
    ratios = {c: round(capacity[c] / n, 9) for c, n in (total - reserved).items()}
    node.allocation_ratios = {c: ratio for c, ratio in ratios.items() if ratio != 1}


def _group(listed: Mapping[str, Any]) -> ServerGroup:
    most = int((listed["rules"] or {}).get("max_server_per_host", 1))
    name = listed["name"].strip() or listed["id"]
    return ServerGroup(name, listed["policy"], listed["id"], listed["project_id"], most)


def _our_hints(stored: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Whatever a tenant has stored, the file must be readable."""
    found: dict[str, list[str]] = defaultdict(list)
    for key in filter(hints.is_ours, stored):
        values = (each.strip()[:MOST_CHARACTERS] or "?" for each in stored[key])
        found[key.strip()[:100].strip()] += values
    return dict(found)


def _amounts(listed: Mapping[str, Any]) -> dict[str, int]:
    """For a server that has no claim."""
    flavor = defaultdict(int, listed.get("flavor") or {})
    root = flavor["disk"] if listed.get("image") else 0
    disk = root + flavor["ephemeral"] + -(-int(flavor["swap"] or 0) // 1024)
    amounts = {"VCPU": flavor["vcpus"], "MEMORY_MB": flavor["ram"], "DISK_GB": disk}
    return {name: amount for name, amount in amounts.items() if amount}
