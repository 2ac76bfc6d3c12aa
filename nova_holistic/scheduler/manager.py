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
from nova_holistic.access import Access, list_rules
from nova_holistic.conf import runtime
from nova_holistic.decision.cycle import SchedulingCycle
from nova_holistic.model import faults
from nova_holistic.model.errors import ConfigurationError, InvalidHint
from nova_holistic.model.plan import Verdict
from nova_holistic.model.text import some
from nova_holistic.scheduler import admission, background, configuration
from nova_holistic.scheduler.batching import Batcher, WorkSlots
from nova_holistic.scheduler.compat import nova_internals
from nova_holistic.scheduler.compat.nova_internals import Candidates
from nova_holistic.scheduler.exporter import Exporter
from nova_holistic.scheduler.host_manager import HostManager
from nova_holistic.scheduler.index.starter import IndexStarter
from nova_holistic.scheduler.locks import Locks
from nova_holistic.scheduler.metrics import Metrics
from nova_holistic.scheduler.patterns.endpoint import PatternEndpoint
from nova_holistic.scheduler.patterns.held_boot import HeldBoot
from nova_holistic.scheduler.patterns.membership import PatternMembership
from nova_holistic.scheduler.placement.claims import Abandoned
from nova_holistic.scheduler.placement.client import OUTAGES, PlacementClient
from nova_holistic.scheduler.policies.policy_store import PolicyStore
from nova_holistic.scheduler.quota import checks
from nova_holistic.scheduler.request import (
    INTERNAL_ERROR,
    INVALID_HINT,
    Answer,
    NovaRequest,
)
from nova_holistic.scheduler.rpc.endpoint import ApiEndpoint
from nova_holistic.scheduler.rpc.identity import Identity
from nova_holistic.scheduler.rpc.throttle import SolveThrottle
from nova_holistic.scheduler.state import actions
from nova_holistic.scheduler.waiting import BuildWaiter
from nova_holistic.scheduler.worker import RecentServers, Worker
from nova_holistic.store.records import Records

CONF = cfg.CONF
LOG = logging.getLogger(__name__)

_NO_CANDIDATES = Answer(
    fault="", detail="Nova found no candidate.", causes=(Verdict.NO_CANDIDATES.value,)
)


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
        self._access = Access(CONF, list_rules())
        self._locks = Locks(CONF.coordination.backend_url)
        self._seats = WorkSlots.in_place_of_pool(CONF)
        self._batcher = Batcher[NovaRequest](self._seats)
        self._waiter = BuildWaiter(self._seats)
        self._metrics = Metrics(self._index_age)
        self._exporter = None
        if port := CONF.holistic.metrics_port:
            address = CONF.holistic.metrics_address
            self._exporter = Exporter(CONF.state_path, address, port)
        with nova_internals.host_manager_class(HostManager):
            super().__init__(*args, **kwargs)
        self._gauge = IndexStarter(self, lambda: self._worker.configuration)
        turns = SolveThrottle(self._locks, CONF.executor_thread_pool_size)
        self.additional_endpoints += [
            Identity(),
            ApiEndpoint(lambda: self._worker, self._access, turns),
            PatternEndpoint(lambda: self._worker, self._access, self._locks, turns),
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
        self._gauge.measure()
        # After the index, which is slow to build: changes are not heard of yet.
        self.host_manager.load_aggregates()
        if index := self.host_manager.index:
            index.catch_up(())
        self.policy_store.keep_fresh()
        background.start(lambda: self._worker)
        if self._exporter:
            self._exporter.start(self._metrics.registry)

    def _index_age(self) -> float:
        index = self.host_manager.index
        return float(index.age) if index else 0.0

    def _reload(self) -> None:
        """Take up the new options, unless they are wrong."""
        try:
            self._worker = Worker(self, configuration.read(CONF), self._just_refused)
        except (ConfigurationError, ValueError) as error:
            LOG.error("Keeping the earlier [holistic] options: %s", error)
        else:
            LOG.info("Reloaded the [holistic] options")
        self.policy_store.reload(self._worker.configuration)

    @messaging.expected_exceptions(exception.NoValidHost)
    def select_destinations(self, context: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            with self._seats.taken():
                if _is_ours(*args, **kwargs) and (
                    self.host_manager.is_large or self._has_token(kwargs["spec_obj"])
                ):
                    return self._select_without_query(context, **kwargs)
                return super().select_destinations(context, *args, **kwargs)
        except Exception as error:
            servers = kwargs.get("instance_uuids") or []
            self._just_refused.add(servers)
            if isinstance(error, OUTAGES):
                answer = Answer(fault=INTERNAL_ERROR, detail=f"Placement: {error!r}")
                raise self._refusal(answer, servers) from None
            if _is_novas_refusal(error):
                self._refusal(_NO_CANDIDATES, servers)
            raise

    def _has_token(self, spec: Any) -> bool:
        """Placement does not offer held room, and Nova would refuse for lack of it."""
        return bool(admission.hints_of(spec, self._worker.configuration.settings).hold)

    def _select_without_query(
        self,
        context: Any,
        *,
        spec_obj: Any,
        instance_uuids: list[str],
        return_alternates: bool = False,
        **_: Any,
    ) -> Any:
        """Do as Nova does, but for its query of the whole cloud."""
        queries = self._worker.queries(context, spec_obj)
        return nova_internals.schedule_and_notify(
            self, context, spec_obj, instance_uuids, queries, return_alternates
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
        if isinstance(alloc_reqs_by_rp_uuid, list) and instance_uuids:
            request = self._admit(
                context, spec_obj, instance_uuids, None, return_alternates
            )
            request.queries = alloc_reqs_by_rp_uuid
            return self._answer(request)
        found = Candidates(
            alloc_reqs_by_rp_uuid, provider_summaries, allocation_request_version
        )
        self._gauge.notice(provider_summaries or {})
        # A rebuild stays where it is, and callers from before Pike claim nothing.
        if instance_uuids and not utils.request_is_rebuild(spec_obj):
            request = self._admit(
                context, spec_obj, instance_uuids, found, return_alternates
            )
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
        found: Candidates | None,
        with_alternates: bool,
    ) -> NovaRequest:
        settings = self._worker.configuration.settings
        hints = admission.hints_of(spec, settings)
        locator = self._worker.locator(context)
        is_boot = not locator.has_booted(servers[0])
        alternates = CONF.scheduler.max_attempts - 1 if with_alternates else 0
        if hints.hold:
            # A pattern's ties and uplinks are checked for the chosen host alone.
            alternates = 0
        request = NovaRequest(context, spec, servers, hints, is_boot, alternates, found)
        try:
            if is_boot:
                admission.check_boot(self._worker, self._access, request)
            if hints.hold:
                request.pattern = PatternMembership.of(
                    self.records, hints.hold, spec, servers, is_boot
                )
        except InvalidHint as error:
            answer = Answer(fault=str(error), causes=INVALID_HINT)
            raise self._refusal(answer, servers) from None
        if not is_boot and actions.abandoned(locator, servers[:1], is_boot):
            # Verifying would find this too, but a backlog should cost no decisions.
            late = Answer(fault=INTERNAL_ERROR, detail=Abandoned.reason)
            raise self._refusal(late, servers)
        if not is_boot:
            admission.warn_of_skipped(spec, hints, settings)
        try:
            waiting = partial(self._waiter.place, spec.project_id)
            checks.check_request(self._worker, request, waiting)
        except checks.Exceeded as error:
            answer = Answer(fault=str(error), causes=checks.CAUSES)
            raise self._refusal(answer, servers) from None
        return request

    def _answer(self, request: NovaRequest) -> Sequence[Sequence[Any]]:
        worker = self._worker
        until = request.arrived + worker.configuration.reschedule_wait
        self._submit(worker, request)
        # Outside the group's lock, so that other requests go ahead meanwhile.
        while request.answer and (awaited := request.answer.awaited):
            LOG.info(
                "Waiting for the build or resize of %s",
                some(sorted(awaited), 5),
                instance_uuid=request.servers[0],
            )
            locator = worker.locator(request.context)
            request.may_wait = self._waiter.wait(request, locator, awaited, until)
            request.answer = request.candidates = None
            self._submit(worker, request)

        # Logged here, in the ticket's own thread, to carry its own request id.
        answer = request.answer or Answer(fault=INTERNAL_ERROR)
        if record := request.record:
            waited = record.started - request.arrived
            self._metrics.waited(waited)
            detail = f"{answer.detail} wait={waited:.3f} {record}"
            answer = dataclasses.replace(answer, detail=detail)
        if answer.fault is not None:
            raise self._refusal(answer, request.servers)
        self._metrics.placed()
        LOG.info("%s", answer.detail, instance_uuid=request.servers[0])
        return answer.selections

    def _submit(self, worker: Worker, request: NovaRequest) -> None:
        decide = partial(self._decide, worker)
        # A limit on the project's racks ties all its servers together.
        is_limited = worker.configuration.settings.max_racks_per_project
        if subject := request.spec.project_id if is_limited else request.group:
            self._batcher.submit(
                request.group or subject,
                request,
                decide,
                guard=self._locks.held(subject),
                window=worker.configuration.batch_window,
                alone=bool(request.pattern) or not (request.group and request.is_boot),
            )
        else:
            decide([request], False)

    def _decide(
        self, worker: Worker, requests: Sequence[NovaRequest], has_waited: bool
    ) -> None:
        LOG.debug("Deciding on %d requests", len(requests))
        if has_waited:
            for request in requests:
                request.candidates = None
        decision, first = SchedulingCycle(worker, requests), requests[0]
        if first.pattern and first.is_boot:
            decision = HeldBoot(worker, first, first.pattern)
        decision.make()
        self._metrics.decided(decision.record)

    def _refusal(self, answer: Answer, servers: Sequence[str]) -> Exception:
        """Log and count it, and make the error to raise."""
        self._metrics.refused(answer.causes)
        first = next(iter(servers), None)
        LOG.info("Refused: %s %s", answer.fault, answer.detail, instance_uuid=first)
        refusal = exception.NoValidHost(reason=faults.shorten(answer.fault or ""))
        refusal.is_on_record = True
        return cast(Exception, refusal)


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
