"""What the decisions of one scheduler process share."""

import threading
from collections.abc import Callable, MutableMapping, Sequence
from functools import cached_property
from typing import Any

from cachetools import TTLCache
from nova import utils
from oslo_config import cfg

from nova_holistic.model.hosts import Inventory, Resource
from nova_holistic.model.networks import Nic
from nova_holistic.scheduler.candidates.prefilters import Prefilters, without_segments
from nova_holistic.scheduler.configuration import Configuration
from nova_holistic.scheduler.locks import Locks
from nova_holistic.scheduler.networks import nics
from nova_holistic.scheduler.networks.cache import NetworkCache
from nova_holistic.scheduler.networks.client import NeutronClient
from nova_holistic.scheduler.placement.query import Query
from nova_holistic.scheduler.policies.policy_store import PolicyStore
from nova_holistic.scheduler.state.locator import ServerLocator
from nova_holistic.scheduler.turns import Turns
from nova_holistic.solver.solver import Solver
from nova_holistic.store.database import Database
from nova_holistic.store.records import Records

_REMEMBERED = 100_000


class RecentServers:
    """A set that forgets each server after a minute."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._servers: MutableMapping[object, None] = TTLCache(_REMEMBERED, ttl=60)

    def add(self, servers: list[str]) -> None:
        with self._lock:
            self._servers.update(dict.fromkeys(servers))

    def __contains__(self, server: object) -> bool:
        with self._lock:
            return server in self._servers


def _offload(function: Callable[..., object], *args: object) -> object:
    """Under eventlet, a solver in C would stop the whole worker, heartbeats too."""
    if utils.concurrency_mode_threading():
        return function(*args)
    # Under threading Nova makes this import an error.
    from eventlet import tpool

    return tpool.execute(function, *args)


class Worker:
    """Replaced as a whole on SIGHUP, so that a decision sees one configuration."""

    def __init__(
        self, manager: Any, configuration: Configuration, just_refused: RecentServers
    ) -> None:
        self._manager = manager
        self.configuration = configuration
        self.settings = configuration.settings
        self.solver = Solver(configuration.settings, _offload)
        self.just_refused = just_refused
        self.prefilters = Prefilters()
        self.turns = Turns()
        self._physical: MutableMapping[object, float] = TTLCache(_REMEMBERED, ttl=3600)
        self._physical_lock = threading.Lock()

    @property
    def host_manager(self) -> Any:
        return self._manager.host_manager

    @property
    def placement(self) -> Any:
        return self._manager.placement_client

    @property
    def policy_store(self) -> PolicyStore:
        policy_store: PolicyStore = self._manager.policy_store
        return policy_store

    @property
    def store(self) -> Database:
        store: Database = self._manager.store
        return store

    @property
    def records(self) -> Records:
        records: Records = self._manager.records
        return records

    @property
    def locks(self) -> Locks:
        locks: Locks = self._manager.locks
        return locks

    @cached_property
    def networks(self) -> NetworkCache:
        client = NeutronClient(self.configuration.neutron_timeout)
        return NetworkCache(self.host_manager, client)

    def queries(self, context: Any, spec: Any) -> list[Query]:
        return self.prefilters.queries(self.host_manager, context, spec)

    def queries_for_cycle(
        self, context: Any, spec: Any, ports: Sequence[Nic] | None
    ) -> list[Query]:
        """Without the segments' aggregates, if the cycle keeps ``ports`` to them."""
        if not (
            ports
            and cfg.CONF.scheduler.query_placement_for_routed_network_aggregates
            and not nics.is_bare_metal(spec)
            and nics.are_all_known(self.networks, ports)
        ):
            return self.queries(context, spec)
        with without_segments(context, spec):
            return self.queries(context, spec)

    def locator(self, context: Any) -> ServerLocator:
        cells = self.host_manager.cells.values()
        return ServerLocator(
            context, self.placement, self._manager.servicegroup_api, cells
        )

    def physical(self, context: Any, resource: Resource, seen: Inventory) -> float:
        """Total less reserved, which Placement's candidates do not show."""
        # Changing either changes the capacity, and so the key.
        key = (resource, seen.capacity)
        with self._physical_lock:
            amount = self._physical.get(key)
        if amount is None:
            stocks = self.placement.inventories(context, resource.provider)
            if resource.resource_class not in stocks:
                return 0
            amount = stocks[resource.resource_class].physical
            with self._physical_lock:
                self._physical[key] = amount
        return amount
