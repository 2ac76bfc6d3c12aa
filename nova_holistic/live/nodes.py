"""Reading a cloud's compute nodes, from Nova and from Placement."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from nova_holistic.live.aggregates import label_hosts
from nova_holistic.live.connection import THREADS, Connection
from nova_holistic.live.listings import Listings
from nova_holistic.live.provider_cache import ProviderCache
from nova_holistic.live.providers import (
    ProviderData,
    ProviderReader,
    Track,
    capacity_of,
)
from nova_holistic.model import neutron
from nova_holistic.model.hosts import property_of
from nova_holistic.snapshot.cloud import Node, Provider


class NodeReader:
    """Keeps nodes by the UUID of their root provider, which is also Nova's id."""

    def __init__(self, connection: Connection, settings: Mapping[str, Any]) -> None:
        self._connection, self._settings = connection, settings
        self._by_host: dict[str, list[Node]] = defaultdict(list)
        self.by_root: dict[str, Node] = {}
        #: The UUIDs of the providers under each root, and of the root itself.
        self.trees: Mapping[str, Sequence[str]] = {}
        #: By consumer, what it holds on each node.
        self.claims: dict[str, dict[Node, Counter[str]]] = defaultdict(dict)
        #: By name, the nodes that Placement has and Nova does not list.
        self.unlisted: dict[str, tuple[str, Sequence[ProviderData]]] = {}
        #: By UUID, the names of the providers of disk that are outside any node.
        self.pools: dict[str, str] = {}
        #: Whether Neutron has made a provider or an aggregate for any segment.
        self.has_segments = False
        self._sharing_disk: set[str] = set()
        self._pool_users: set[str] = set()
        self._node_users: set[str] = set()
        #: By consumer, the number of providers on which it has disk.
        self._disks: Counter[str] = Counter()

    @contextlib.contextmanager
    def reading(self, listings: Listings, track: Track) -> Iterator[set[str]]:
        """Yields the consumers once all claims are read. The nodes are ready on exit.

        Placement is the slowest part, so it goes on working while the block runs.
        """
        pool = ThreadPoolExecutor(THREADS)
        try:
            zones = pool.submit(self._connection.compute_hosts)
            cache = ProviderCache(self._connection.identity)
            reader = ProviderReader(self._connection.placement, cache, pool, track)
            self.trees = reader.trees
            aggregates = self._connection.aggregates()
            self._read_labels(aggregates, zones.result())
            self.has_segments = reader.has_segments or any(
                neutron.segment_of_aggregate(each["name"]) for each in aggregates
            )
            listed = {each["id"]: each for each in listings.hypervisors(self.trees)}
            yield reader.consumers()
            providers = reader.providers()
            disks = (p for p in providers.values() if "DISK_GB" in p.inventories)
            self._sharing_disk = reader.roots_sharing(disks)
            self._add_all(listed.values(), providers)
        finally:
            pool.shutdown(cancel_futures=True)

    def _add_all(
        self, listed: Collection[Any], providers: Mapping[str, ProviderData]
    ) -> None:
        hypervisors = {each["id"]: each for each in sorted(listed, key=_names)}
        nodes_of = Counter(each["service"]["host"] for each in listed)
        for root in {**hypervisors, **self.trees}:
            tree = [providers[uuid] for uuid in self.trees.get(root, ())]
            is_node = root in hypervisors or any(map(_is_compute_node, tree))
            if each := hypervisors.get(root):
                shares_name = nodes_of[each["service"]["host"]] > 1
                self._add(root, self._node(each, shares_name), tree)
            elif is_node:
                self.unlisted[providers[root].name] = root, tree
            self._count_disks(tree, is_node)

    @property
    def unusual_pool_consumers(self) -> list[str]:
        """The consumers of a pool that have other disk too, or have no node."""
        return sorted(
            each
            for each in self._pool_users
            if self._disks[each] > 1 or each not in self._node_users
        )

    def _count_disks(self, tree: Sequence[ProviderData], is_node: bool) -> None:
        for provider in tree:
            disks = [c for c, held in provider.claims.items() if "DISK_GB" in held]
            self._disks.update(disks)
            if is_node:
                self._node_users.update(provider.claims)
            elif "DISK_GB" in provider.inventories:
                self.pools[provider.uuid] = provider.name
                self._pool_users.update(disks)

    def named(self, host: str, name: str) -> Node:
        """The node of one of Nova's servers. If Nova does not list it, it is added."""
        for each in self._by_host[host]:
            if each.node in (None, name):
                return each
        root, tree = self.unlisted.pop(name, (name, ()))
        node = Node(host, name if self._by_host[host] else None, up=False, mapped=False)
        self._add(root, node, tree)
        return node

    def _read_labels(
        self, aggregates: Sequence[Mapping[str, Any]], zones: Mapping[str, str | None]
    ) -> None:
        self._aggregates = defaultdict(list)
        for aggregate in aggregates:
            for name in aggregate["hosts"]:
                self._aggregates[name].append(aggregate["name"])
        zones = {**dict.fromkeys(self._aggregates), **zones}
        self._hosts = label_hosts(zones, aggregates, self._settings["levels"])
        cells = self._settings.get("cells", {})
        self._cells = {name: cell for cell, its in cells.items() for name in its}

    def _node(self, hypervisor: Mapping[str, Any], shares_name: bool) -> Node:
        # With that workaround, the conductor lets a server go to an older version.
        is_any_version = self._settings.get("skip_hypervisor_version_check_on_lm")
        version = None if is_any_version else hypervisor["hypervisor_version"]
        return Node(
            hypervisor["service"]["host"],
            hypervisor["hypervisor_hostname"] if shares_name else None,
            enabled=hypervisor["status"] == "enabled",
            up=hypervisor["state"] == "up",
            hypervisor_type=hypervisor["hypervisor_type"],
            hypervisor_version=version,
        )

    def _add(self, root: str, node: Node, tree: Sequence[ProviderData]) -> None:
        self.by_root[root] = node
        self._by_host[node.name].append(node)
        node.shares_disk = root in self._sharing_disk
        node.cell = self._cells.get(node.name, "")
        node.cell_disabled = node.cell in self._settings.get("disabled_cells", ())
        node.aggregates = self._aggregates.get(node.name, ())
        if host := self._hosts.get(node.name):
            node.topology = host.labels
            shown = set(map(property_of, host.labels))
            node.properties = {
                key: sorted(values)
                for key, values in host.properties.items()
                if values and key not in shown
            }
        node.traits = sorted({trait for each in tree for trait in each.traits})
        _add_inventories(node, tree)
        if len(tree) > 1:
            node.providers = list(map(_entry, tree))
        for provider in tree:
            for consumer, amounts in provider.claims.items():
                self.claims[consumer].setdefault(node, Counter()).update(amounts)


def _names(hypervisor: Mapping[str, Any]) -> tuple[str, str]:
    return hypervisor["service"]["host"], hypervisor["hypervisor_hostname"]


def _is_compute_node(provider: ProviderData) -> bool:
    """Other roots stand for shared storage, and the like."""
    return "COMPUTE_NODE" in provider.traits or "MEMORY_MB" in provider.inventories


def _add_inventories(node: Node, tree: Sequence[ProviderData]) -> None:
    """Child providers are added to their root."""
    total, reserved = Counter[str](), Counter[str]()
    capacity = defaultdict[str, float](float)
    for provider in tree:
        for name, each in provider.inventories.items():
            total[name] += each["total"]
            reserved[name] += each["reserved"]
            capacity[name] += capacity_of(each)
    node.resources, node.reserved = dict(total), dict(+reserved)
    ratios = {c: round(capacity[c] / n, 9) for c, n in (total - reserved).items()}
    node.allocation_ratios = {c: ratio for c, ratio in ratios.items() if ratio != 1}


def _entry(provider: ProviderData) -> Provider:
    capacity = {c: int(capacity_of(each)) for c, each in provider.inventories.items()}
    used = sum(map(Counter, provider.claims.values()), Counter[str]())
    return Provider(provider.name, capacity, dict(used), provider.traits)
