"""The ``holistic`` driver: Nova's scheduler manager with another ``_schedule``."""

import dataclasses
import weakref
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import oslo_messaging as messaging
from nova import exception
from nova.scheduler import manager, utils
from oslo_config import cfg
from oslo_log import log as logging

from nova_holistic import conf
from nova_holistic.access import PolicyEnforcer, list_rules
from nova_holistic.conf import runtime
from nova_holistic.decision.outcome import INTERNAL_ERROR, Deferred, Outcome, Refused
from nova_holistic.model import faults
from nova_holistic.model.errors import ConfigurationError, InvalidHint
from nova_holistic.model.networks import Nic
from nova_holistic.model.plan import Verdict
from nova_holistic.model.scheduler_mode import SchedulerMode
from nova_holistic.model.text import some
from nova_holistic.scheduler import admission, background, configuration
from nova_holistic.scheduler.backend import ClaimingBackend
from nova_holistic.scheduler.bandwidth import arrivals
from nova_holistic.scheduler.batching import Batcher, WorkSlots
from nova_holistic.scheduler.compat import nova_internals
from nova_holistic.scheduler.exporter import Exporter
from nova_holistic.scheduler.host_manager import HostManager
from nova_holistic.scheduler.index.host_index import HostIndex
from nova_holistic.scheduler.index.starter import IndexStarter
from nova_holistic.scheduler.locks import Locks
from nova_holistic.scheduler.metrics import Metrics
from nova_holistic.scheduler.networks import nics
from nova_holistic.scheduler.patterns.endpoint import PatternEndpoint
from nova_holistic.scheduler.patterns.held_boot import HeldBootBackend
from nova_holistic.scheduler.placement.client import OUTAGES, PlacementClient
from nova_holistic.scheduler.policies.policy_store import PolicyStore
from nova_holistic.scheduler.quota import checks
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.rpc.endpoint import ApiEndpoint
from nova_holistic.scheduler.rpc.identity import IdentityEndpoint
from nova_holistic.scheduler.rpc.throttle import SolveThrottle
from nova_holistic.scheduler.shadow.holds import takes_hold
from nova_holistic.scheduler.shadow.service import Shadow
from nova_holistic.scheduler.state import actions
from nova_holistic.scheduler.waiting import BuildWaiter
from nova_holistic.scheduler.worker import RecentServers, Worker
from nova_holistic.store.records import Records

CONF = cfg.CONF
LOG = logging.getLogger(__name__)

#: For each server, Nova's Selection of its host and then of each alternate.
Selections = Sequence[Sequence[Any]]

_NO_CANDIDATES = Refused("", "Nova found no candidate.", (Verdict.NO_CANDIDATES.value,))


class HolisticManager(manager.SchedulerManager):
    """Every public method is callable over RPC, so this class adds none."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        runtime.share_arenas()
        conf.register_opts(CONF)
        # Before Nova's own set-up, so that a wrong option fails at once.
        self._just_refused = RecentServers()
        self._worker = Worker(self, configuration.read(CONF), self._just_refused)
        self.policy_store = PolicyStore(
            self._worker.configuration, Path(CONF.state_path)
        )
        self.store = background.open_store(CONF)
        self.records = Records(self.store)
        self._access = PolicyEnforcer(CONF, list_rules())
        self.locks = Locks(CONF.coordination.backend_url)
        self._slots = WorkSlots.in_place_of_pool(CONF)
        self._batcher = Batcher[NovaRequest](self._slots)
        self._waiter = BuildWaiter(self._slots)
        self._metrics = Metrics(self._index_age)
        self._exporter = None
        if port := CONF.holistic.metrics_port:
            address = CONF.holistic.metrics_address
            self._exporter = Exporter(CONF.state_path, address, port)
        with nova_internals.host_manager_class(HostManager):
            super().__init__(*args, **kwargs)
        hosts = self.host_manager
        hosts.index = HostIndex(
            hosts, lambda: self.placement_client, self.servicegroup_api
        )
        self._index_starter = IndexStarter(hosts, lambda: self._worker.configuration)
        self._shadow = Shadow(
            lambda: self._worker,
            self._access,
            self._metrics,
        )
        throttle = SolveThrottle(self.locks, CONF.executor_thread_pool_size)
        self.additional_endpoints += [
            IdentityEndpoint(lambda: self._worker.configuration.mode),
            ApiEndpoint(lambda: self._worker, self._access, throttle),
            PatternEndpoint(lambda: self._worker, self._access, self.locks, throttle),
        ]
        # Not in reset(): under threading, SIGHUP calls none, and forks new workers
        # from a parent that has only read the files again.
        reload = weakref.WeakMethod(self._reload)
        CONF.register_mutate_hook(lambda *_: (method := reload()) and method())

    @property
    def placement_client(self) -> Any:
        return PlacementClient(super().placement_client)

    def pre_start_hook(self, *args: Any) -> None:
        super().pre_start_hook(*args)
        # A worker that replaces a dead one is forked from the parent, which has
        # heard of no change to any aggregate or cell since it started.
        self.host_manager.refresh_cells_caches()
        self._index_starter.measure()
        # After the index, which is slow to build: changes are not heard of yet.
        self.host_manager.load_aggregates()
        self.host_manager.index.catch_up(())
        if self._is_shadow:
            # Now, as under Nova, and not during the first request.
            self.host_manager.stock.manager()
        self._shadow.start()
        self.policy_store.keep_fresh()
        background.start(lambda: self._worker)
        if self._exporter:
            self._exporter.start(self._metrics.registry)

    @property
    def _is_shadow(self) -> bool:
        return self._worker.configuration.mode is SchedulerMode.SHADOW

    def _index_age(self) -> float:
        hosts = self.host_manager
        return float(hosts.index.age) if hosts.is_large else 0.0

    def _reload(self) -> None:
        """Take up the new options, unless they are wrong."""
        before = self._worker.configuration.mode
        try:
            self._worker = Worker(self, configuration.read(CONF), self._just_refused)
        except (ConfigurationError, ValueError) as error:
            LOG.error("Keeping the earlier [holistic] options: %s", error)
        else:
            LOG.info("Reloaded the [holistic] options")
        if (mode := self._worker.configuration.mode) is not before:
            LOG.warning("The mode is now %s", mode.value)
            self.host_manager.stock.forget()
        self.policy_store.reload(self._worker.configuration)

    def select_destinations(self, context: Any, *args: Any, **kwargs: Any) -> Any:
        self._index_starter.note_request()
        if not self._is_shadow or (
            _is_ours(*args, **kwargs)
            and takes_hold(self._worker, kwargs["spec_obj"], kwargs["instance_uuids"])
        ):
            return self._select(context, *args, **kwargs)
        with self._slots.taken():
            return self._shadow.select_destinations(
                super().placement_client, self.notifier, context, *args, **kwargs
            )

    @messaging.expected_exceptions(exception.NoValidHost)
    def _select(self, context: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            with self._slots.taken():
                if _is_ours(*args, **kwargs):
                    return self._select_without_query(context, **kwargs)
                return super().select_destinations(context, *args, **kwargs)
        except Exception as error:
            servers = kwargs.get("instance_uuids") or []
            self._just_refused.add(servers)
            if isinstance(error, OUTAGES):
                refused = Refused(INTERNAL_ERROR, f"Placement: {error!r}")
                raise self._refusal(refused, servers) from None
            if _is_novas_refusal(error):
                self._refusal(_NO_CANDIDATES, servers)
            raise

    def _select_without_query(
        self,
        context: Any,
        *,
        spec_obj: Any,
        instance_uuids: list[str],
        return_alternates: bool = False,
        **_: Any,
    ) -> Any:
        """Do as Nova does, except for its query of the whole cloud."""
        worker, ports = self._worker, None
        if CONF.scheduler.query_placement_for_routed_network_aggregates:
            # If Nova's prefilter is left out for these, the cycle must get the same.
            ports = nics.resolve(worker.networks, context, spec_obj, False) or None
        queries = worker.queries_for_cycle(context, spec_obj, ports)

        def schedule() -> Selections:
            request = self._admit(
                context, spec_obj, instance_uuids, return_alternates, ports
            )
            request.queries = queries
            return self._answer(request)

        return nova_internals.schedule_and_notify(
            self.notifier, context, spec_obj, instance_uuids, schedule
        )

    def _schedule(
        self,
        context: Any,
        spec_obj: Any,
        instance_uuids: list[str] | None,
        alloc_reqs_by_rp_uuid: Any,
        provider_summaries: Any,
        allocation_request_version: str | None = None,
        return_alternates: bool = False,
    ) -> Any:
        found = (alloc_reqs_by_rp_uuid, provider_summaries, allocation_request_version)
        # A rebuild stays where it is, and callers from before Pike claim nothing.
        if instance_uuids and not utils.request_is_rebuild(spec_obj):
            request = self._admit(context, spec_obj, instance_uuids, return_alternates)
            # Forcing a host is the admin's way round filters, and so round rules.
            if not (spec_obj.force_hosts or spec_obj.force_nodes):
                return self._answer(request)
        return super()._schedule(
            context, spec_obj, instance_uuids, *found, return_alternates
        )

    def _admit(
        self,
        context: Any,
        spec: Any,
        servers: list[str],
        with_alternates: bool,
        ports: tuple[Nic, ...] | None = None,
    ) -> NovaRequest:
        worker = self._worker
        request = admission.classify(worker, context, spec, servers)
        request.nics = ports
        request.waiting = partial(self._waiter.waiting, request.project)
        request.alternates = CONF.scheduler.max_attempts - 1 if with_alternates else 0
        # The claim checks this too, but a backlog should cost no decisions.
        if not request.is_boot and actions.abandoned(
            worker.locator(context), [request]
        ):
            raise self._refusal(Refused(INTERNAL_ERROR, actions.ABANDONED), servers)
        try:
            admission.admit(worker, self._access, request)
            checks.check_request(worker, request, request.waiting)
        except InvalidHint as error:
            raise self._refusal(Refused.invalid_hint(error), servers) from None
        except checks.QuotaExceeded as error:
            refused = Refused(str(error), labels=checks.CAUSES)
            raise self._refusal(refused, servers) from None
        return request

    def _answer(self, request: NovaRequest) -> Selections:
        with arrivals.announced(self._worker, self._waiter, request):
            return self._selections(request)

    def _selections(self, request: NovaRequest) -> Selections:
        worker, server = self._worker, request.servers[0]
        until = request.arrived + worker.configuration.reschedule_wait
        # It waits outside the group's lock, so that other requests go ahead meanwhile.
        while isinstance(outcome := self._submit(worker, request), Deferred):
            awaited = some(sorted(outcome.servers), 5)
            LOG.info(
                "Waiting for the build or resize of %s", awaited, instance_uuid=server
            )
            locator = worker.locator(request.context)
            request.may_wait = self._waiter.wait(
                request, locator, outcome.servers, until
            )
            request.outcome = None
        # It is logged here, in the request's own thread, to carry its own request id.
        if record := request.record:
            waited = record.started - request.arrived
            self._metrics.waited(waited)
            detail = f"{outcome.detail} wait={waited:.3f} {record}"
            outcome = dataclasses.replace(outcome, detail=detail)
        if isinstance(outcome, Refused):
            raise self._refusal(outcome, request.servers)
        self._metrics.placed()
        LOG.info("%s", outcome.detail, instance_uuid=server)
        return [
            [request.selections[option] for option in each.in_order]
            for each in outcome.assignments
        ]

    def _submit(self, worker: Worker, request: NovaRequest) -> Outcome:
        """Have the request decided, in one batch with others of its group if it can."""
        decide = partial(self._decide, worker)
        # A limit on the project's racks ties all its servers together.
        is_limited = worker.settings.max_racks_per_project
        if subject := request.project if is_limited else request.group:
            self._batcher.submit(
                request.group or subject,
                request,
                decide,
                guard=self.locks.held(subject),
                window=worker.configuration.batch_window,
                alone=bool(request.pattern) or not (request.group and request.is_boot),
            )
        else:
            decide([request])
        return request.outcome or Refused(INTERNAL_ERROR)

    def _decide(self, worker: Worker, requests: Sequence[NovaRequest]) -> None:
        LOG.debug("Deciding on %d requests", len(requests))
        is_held = requests[0].pattern and requests[0].is_boot
        backend = (HeldBootBackend if is_held else ClaimingBackend)(worker, requests)
        self._metrics.decided(backend.decide())

    def _refusal(self, refused: Refused, servers: Sequence[str]) -> Exception:
        """Log and count the refusal, and make the error to raise."""
        self._metrics.refused(refused.labels)
        first = next(iter(servers), None)
        LOG.info("Refused: %s %s", refused.reason, refused.detail, instance_uuid=first)
        error = exception.NoValidHost(reason=faults.shorten(refused.reason))
        error.is_on_record = True
        return cast(Exception, error)


def _is_novas_refusal(error: Exception) -> bool:
    """Nova refuses by itself when a prefilter or Placement leaves no host."""
    if isinstance(error, messaging.ExpectedException):
        error = error.exc_info[1]
    is_ours = hasattr(error, "is_on_record")
    return isinstance(error, exception.NoValidHost) and not is_ours


def _is_ours(
    *legacy: Any,
    spec_obj: Any = None,
    instance_uuids: Any = None,
    return_objects: bool = False,
    **_: Any,
) -> bool:
    """Whether the solver decides it. Other requests name their host, or are ancient."""
    if legacy or not (spec_obj and instance_uuids and return_objects):
        return False
    is_forced = spec_obj.force_hosts or spec_obj.force_nodes
    return not (is_forced or utils.request_is_rebuild(spec_obj))
