"""A Neutron in memory, and a worker that has only what routed networks need."""

import threading
from collections import Counter
from types import SimpleNamespace

from nova_holistic.decision.locations import ServerLocation, ServerState
from nova_holistic.scheduler.networks.cache import NetworkCache
from nova_holistic.scheduler.networks.client import NeutronClient

#: Those that real Neutron is known to accept.
FILTERS = {"id", "network_id", "segment_id", "device_id", "fixed_ips", "network_type"}
FILTERS |= {"fields", "limit", "marker"}


class Neutron(NeutronClient):
    """The network "net" has a segment for each name in ``sizes``, with one host."""

    def __init__(self, timeout=60, **sizes):
        super().__init__(timeout)
        self.sizes, self.ports = sizes, []
        #: The collection of each call.
        self.calls = Counter()
        #: By collection: called before Neutron answers.
        self.before = {}
        self._lock = threading.Lock()

    def add_port(self, segment=None, server="", network="net", **fields):
        port = {
            "id": f"port-{len(self.ports)}",
            "network_id": network,
            "device_id": server,
            "device_owner": "compute:nova" if server else "",
            "fixed_ips": [{"subnet_id": f"subnet-{segment}"}] if segment else [],
            "ip_allocation": "deferred",
            "updated_at": "2999-01-01T00:00:00Z",
        } | fields
        self.ports.append(port)
        return port["id"]

    def _get(self, url, query):
        collection = url.split("/")[2]
        with self._lock:
            self.calls[collection] += 1
        self.before.get(collection, lambda: None)()
        assert query.keys() <= FILTERS, "Neutron would answer 400"
        if collection == "segments":
            return _page(collection, [{"id": s} for s in (*self.sizes, "plain")], query)
        if collection == "subnets" and "segment_id" in query:
            found = [s for s in self._subnets if s["segment_id"] in query["segment_id"]]
            return _page(collection, found, query)
        if collection == "subnets" and "id" in query:
            found = [s for s in self._subnets if s["id"] in query["id"]]
            return _page(collection, found, query)
        if collection == "subnets":
            plain = [{"id": "subnet-plain", "segment_id": None}]
            found = self._subnets if query["network_id"] == "net" else plain
            return _page(collection, found, query)
        if collection == "ports" and type(query.get("fixed_ips")) is list:
            wanted = {each.removeprefix("ip_address=") for each in query["fixed_ips"]}
            found = [
                port
                for port in self.ports
                if any(each.get("ip_address") in wanted for each in port["fixed_ips"])
            ]
            return _page(collection, found, query)
        if collection == "ports":
            keys = query.keys() & {"id", "device_id"}
            found = (p for p in self.ports if all(p[k] in query[k] for k in keys))
            if subnet := query.get("fixed_ips", "").removeprefix("subnet_id="):
                found = (p for p in found if {"subnet_id": subnet} in p["fixed_ips"])
            return _page(collection, list(found), query)
        used = Counter(ip["subnet_id"] for p in self.ports for ip in p["fixed_ips"])
        subnets = [
            {"subnet_id": key, "total_ips": size, "used_ips": used[key]}
            for key, size in ((f"subnet-{s}", n) for s, n in self.sizes.items())
        ]
        counts = {"used_ips": used.total(), "subnet_ip_availability": subnets}
        return {"network_ip_availability": counts}

    @property
    def _subnets(self):
        return [
            {
                "id": f"subnet-{segment}",
                "network_id": "net",
                "segment_id": segment,
                "cidr": f"10.0.{n}.0/24",
                "ip_version": 4,
                "allocation_pools": [{"start": f"10.0.{n}.2", "end": f"10.0.{n}.99"}],
            }
            for n, segment in enumerate(self.sizes)
        ]


def _page(collection, found, query):
    if marker := query.get("marker"):
        found = found[[each["id"] for each in found].index(marker) + 1 :]
    links = [{"rel": "next"}] if len(found) >= query["limit"] else []
    return {collection: found[: query["limit"]], f"{collection}_links": links}


class Worker:
    def __init__(self, neutron, store, segments=None):
        """``segments`` have an aggregate. The host of segment "a" is "a1"."""
        self.host_manager = SimpleNamespace(aggregates_version=0, aggs_by_id={})
        self.add_aggregate("rack r1", "a1")
        for segment in neutron.sizes if segments is None else segments:
            self.add_aggregate(f"Neutron segment id {segment}", f"{segment}1")
        self.networks = NetworkCache(self.host_manager, neutron)
        self.store = store
        #: The servers that Nova is building. All others are gone.
        self.building = set()

    def add_aggregate(self, name, *hosts):
        self.host_manager.aggs_by_id[name] = SimpleNamespace(name=name, hosts=hosts)
        self.host_manager.aggregates_version += 1

    def locator(self, context):
        return self

    def locate(self, servers):
        building = ServerLocation(ServerState.PLACED, is_building=True)
        gone = ServerLocation(ServerState.GONE)
        return {each: building if each in self.building else gone for each in servers}
