"""Reading a cloud's compute nodes, from Nova and from Placement."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from nova_holistic.live.aggregates import label_hosts
from nova_holistic.live.connection import THREADS, Connection
from nova_holistic.model import neutron
from nova_holistic.model.hosts import property_of
from nova_holistic.snapshot.cloud import Node, Provider

#: Wraps an iterator, given its length, to show a progress bar.
Track = Callable[[Iterator[Any], int], Iterator[Any]]


class _ProviderData(NamedTuple):
    name: str
    inventories: Mapping[str, Any]
    traits: list[str]
    #: By consumer.
    claims: Mapping[str, Mapping[str, int]]


class NodeReader:
    """Keeps nodes by the UUID of their root provider, which is also Nova's id."""

    def __init__(self, connection: Connection, settings: Mapping[str, Any]) -> None:
        self._connection, self._settings = connection, settings
        self._names: dict[str, str] = {}
        self.by_root: dict[str, Node] = {}
        #: The UUIDs of the providers under each root, and of the root itself.
        self.trees: dict[str, list[str]] = defaultdict(list)
        #: By consumer, what it holds on each node.
        self.claims: dict[str, dict[Node, Counter[str]]] = defaultdict(dict)
        #: By name, the nodes that Placement has and Nova does not list.
        self.unlisted: dict[str, tuple[str, Sequence[_ProviderData]]] = {}
        #: By UUID, the names of the providers of disk that are outside any node.
        self.pools: dict[str, str] = {}
        #: Whether Neutron has made a provider or an aggregate for any segment.
        self.has_segments = False
        self._pool_users: set[str] = set()
        self._node_users: set[str] = set()
        #: By consumer, the number of providers on which it has disk.
        self._disks: Counter[str] = Counter()

    def read(self, track: Track) -> None:
        connection = self._connection
        listed = connection.placement.get("/resource_providers")["resource_providers"]
        # Neutron names a segment's provider as it does its aggregate. No server has
        # a claim there, and each would cost four calls.
        for each in (e for e in listed if not neutron.segment_of_aggregate(e["name"])):
            self.trees[each["root_provider_uuid"]].append(each["uuid"])
            self._names[each["uuid"]] = each["name"]
        aggregates = connection.aggregates()
        self._read_labels(aggregates)
        names = (each["name"] for each in (*listed, *aggregates))
        self.has_segments = any(map(neutron.segment_of_aggregate, names))
        with ThreadPoolExecutor(THREADS) as pool:
            hypervisors = self._hypervisors(pool)
            roots = list({**hypervisors, **self.trees})
            trees = track(pool.map(self._tree, roots), len(roots))
            nodes_of = Counter(each["service"]["host"] for each in hypervisors.values())
            for root, tree in zip(roots, trees, strict=True):
                if each := hypervisors.get(root):
                    shares_name = nodes_of[each["service"]["host"]] > 1
                    self._add(root, self._node(each, shares_name), tree)
                elif any(map(_is_compute_node, tree)):
                    self.unlisted[self._names[root]] = root, tree
                self._count_disks(root, tree)

    @property
    def unusual_pool_consumers(self) -> list[str]:
        """The consumers of a pool that have other disk too, or have no node."""
        return sorted(
            each
            for each in self._pool_users
            if self._disks[each] > 1 or each not in self._node_users
        )

    def _count_disks(self, root: str, tree: Sequence[_ProviderData]) -> None:
        is_node = root in self.by_root or self._names.get(root) in self.unlisted
        for uuid, provider in zip(self.trees.get(root, ()), tree, strict=True):
            disks = [c for c, held in provider.claims.items() if "DISK_GB" in held]
            self._disks.update(disks)
            if is_node:
                self._node_users.update(provider.claims)
            elif "DISK_GB" in provider.inventories:
                self.pools[uuid] = provider.name
                self._pool_users.update(disks)

    def add_unlisted(self, host: str, name: str) -> Node:
        """Adds a node that Nova does not list, although it has a server there."""
        root, tree = self.unlisted.pop(name, (name, ()))
        shares_name = any(each.name == host for each in self.by_root.values())
        node = Node(host, name if shares_name else None, up=False, mapped=False)
        self._add(root, node, tree)
        return node

    def _read_labels(self, aggregates: Sequence[Mapping[str, Any]]) -> None:
        self._aggregates = defaultdict(list)
        for aggregate in aggregates:
            for name in aggregate["hosts"]:
                self._aggregates[name].append(aggregate["name"])
        zones = dict.fromkeys(self._aggregates) | self._connection.compute_hosts()
        self._hosts = label_hosts(zones, aggregates, self._settings["levels"])
        cells = self._settings.get("cells", {})
        self._cells = {name: cell for cell, its in cells.items() for name in its}

    def _hypervisors(self, pool: ThreadPoolExecutor) -> dict[str, Any]:
        """Nova drops the nodes that are not mapped after it has cut a page.

        A page that has no others is empty, and looks like the end of the list. So
        each root provider that was not listed is asked for by its id.
        """
        nova = self._connection.hypervisors
        found = list(nova.pages("/os-hypervisors/detail", "hypervisors"))
        missed = self.trees.keys() - {each["id"] for each in found}
        answers = pool.map(lambda root: nova.find(f"/os-hypervisors/{root}"), missed)
        found += (each["hypervisor"] for each in answers if each)
        found.sort(key=lambda e: (e["service"]["host"], e["hypervisor_hostname"]))
        return {each["id"]: each for each in found}

    def _tree(self, root: str) -> list[_ProviderData]:
        def read(provider: str, what: str) -> Any:
            path = f"/resource_providers/{provider}/{what}"
            found = self._connection.placement.find(path)
            return found[what] if found else {}

        return [
            _ProviderData(
                self._names[each],
                read(each, "inventories"),
                sorted(read(each, "traits")),
                {c: held["resources"] for c, held in read(each, "allocations").items()},
            )
            for each in self.trees.get(root, ())
        ]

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

    def _add(self, root: str, node: Node, tree: Sequence[_ProviderData]) -> None:
        self.by_root[root] = node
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


def _is_compute_node(provider: _ProviderData) -> bool:
    """Other roots stand for shared storage, and the like."""
    return "COMPUTE_NODE" in provider.traits or "MEMORY_MB" in provider.inventories


def _capacity(inventory: Mapping[str, Any]) -> float:
    physical = inventory["total"] - inventory["reserved"]
    return float(physical * inventory["allocation_ratio"])


def _add_inventories(node: Node, tree: Sequence[_ProviderData]) -> None:
    """Child providers are added to their root."""
    total, reserved = Counter[str](), Counter[str]()
    capacity = defaultdict[str, float](float)
    for provider in tree:
        for name, each in provider.inventories.items():
            total[name] += each["total"]
            reserved[name] += each["reserved"]
            capacity[name] += _capacity(each)
    node.resources, node.reserved = dict(total), dict(+reserved)
    ratios = {c: round(capacity[c] / n, 9) for c, n in (total - reserved).items()}
    node.allocation_ratios = {c: ratio for c, ratio in ratios.items() if ratio != 1}


def _entry(provider: _ProviderData) -> Provider:
    capacity = {c: int(_capacity(each)) for c, each in provider.inventories.items()}
    used = sum(map(Counter, provider.claims.values()), Counter[str]())
    return Provider(provider.name, capacity, dict(used), provider.traits)
