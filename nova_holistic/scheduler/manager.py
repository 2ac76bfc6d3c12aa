"""The ``holistic`` driver: Nova's scheduler manager with another ``_schedule``."""

import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

import oslo_messaging as messaging
from nova import exception
from nova.scheduler import manager, utils
from oslo_config import cfg
from oslo_log import log as logging

from nova_holistic import conf
from nova_holistic.model import faults
from nova_holistic.model.errors import ConfigurationError, InvalidHint
from nova_holistic.scheduler import actions, configuration, intake
from nova_holistic.scheduler.access import Access
from nova_holistic.scheduler.batching import Batcher, Seats
from nova_holistic.scheduler.claims import Abandoned
from nova_holistic.scheduler.decision import Decision
from nova_holistic.scheduler.identity import Identity
from nova_holistic.scheduler.locks import Locks
from nova_holistic.scheduler.nova_internals import Candidates, reload_aggregates
from nova_holistic.scheduler.placement import OUTAGES, PatientClient
from nova_holistic.scheduler.ticket import INTERNAL_ERROR, Answer, Ticket
from nova_holistic.scheduler.worker import RecentServers, Worker

CONF = cfg.CONF
LOG = logging.getLogger(__name__)


class HolisticManager(manager.SchedulerManager):
    """Every public method is callable over RPC, so this class adds none."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        conf.register_opts(CONF)
        # Before Nova's own set-up, so that a wrong option fails at once.
        self._just_refused = RecentServers()
        self._worker = Worker(self, configuration.read(CONF), self._just_refused)
        self._access = Access(CONF)
        self._locks = Locks(CONF.coordination.backend_url)
        self._seats = Seats.in_place_of_pool(CONF)
        self._batcher = Batcher[Ticket](self._seats)
        super().__init__(*args, **kwargs)
        self.additional_endpoints.append(Identity())
        # Not in reset(): under threading, SIGHUP calls none, and forks new workers
        # from a parent that has only read the files again.
        reload = weakref.WeakMethod(self._reload)
        CONF.register_mutate_hook(lambda *_: (method := reload()) and method())

    @property
    def placement_client(self) -> Any:
        return PatientClient(super().placement_client)

    def pre_start_hook(self, *args: Any) -> None:
        super().pre_start_hook(*args)
        # A worker that replaces a dead one is forked from the parent, which has
        # heard of no change to any aggregate or cell since it started.
        self.host_manager.refresh_cells_caches()
        reload_aggregates(self.host_manager)

    def _reload(self) -> None:
        """Take up the new options, unless they are wrong."""
        try:
            self._worker = Worker(self, configuration.read(CONF), self._just_refused)
        except (ConfigurationError, ValueError) as error:
            LOG.error("Keeping the earlier [holistic] options: %s", error)
        else:
            LOG.info("Reloaded the [holistic] options")

    @messaging.expected_exceptions(exception.NoValidHost)
    def select_destinations(self, context: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            with self._seats.taken():
                return super().select_destinations(context, *args, **kwargs)
        except Exception as error:
            self._just_refused.add(kwargs.get("instance_uuids") or [])
            if isinstance(error, OUTAGES):
                LOG.error("Placement failed: %r", error)
                raise exception.NoValidHost(reason=INTERNAL_ERROR) from None
            raise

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
        found = Candidates(
            alloc_reqs_by_rp_uuid, provider_summaries, allocation_request_version
        )
        # A rebuild stays where it is, and callers from before Pike claim nothing.
        if instance_uuids and not utils.request_is_rebuild(spec_obj):
            ticket = self._admit(
                context, spec_obj, instance_uuids, found, return_alternates
            )
            # Forcing a host is the admin's way round filters, and so round rules.
            if not (spec_obj.force_hosts or spec_obj.force_nodes):
                return self._answer(ticket)
        return super()._schedule(
            context, spec_obj, instance_uuids, *found, return_alternates
        )

    def _admit(
        self,
        context: Any,
        spec: Any,
        servers: list[str],
        found: Candidates,
        with_alternates: bool,
    ) -> Ticket:
        settings = self._worker.configuration.settings
        hints = intake.hints_of(spec, settings)
        locator = self._worker.locator(context)
        is_boot = not locator.has_booted(servers[0])
        if is_boot:
            try:
                intake.check_boot(context, spec, hints, settings, self._access)
            except InvalidHint as error:
                raise _refusal(Answer(fault=str(error)), servers) from None
        elif actions.abandoned(locator, servers[:1], is_boot):
            # Verifying would find this too, but a backlog should cost no decisions.
            late = Answer(fault=INTERNAL_ERROR, detail=Abandoned.reason)
            raise _refusal(late, servers)
        else:
            intake.warn_of_skipped(spec, hints, settings)
        alternates = CONF.scheduler.max_attempts - 1 if with_alternates else 0
        return Ticket(context, spec, servers, hints, is_boot, alternates, found)

    def _answer(self, ticket: Ticket) -> Sequence[Sequence[Any]]:
        worker = self._worker
        decide = partial(_decide, worker)
        # A limit on the project's racks ties all its servers together.
        is_limited = worker.configuration.settings.max_racks_per_project
        if subject := ticket.spec.project_id if is_limited else ticket.group:
            self._batcher.submit(
                ticket.group or subject,
                ticket,
                decide,
                guard=self._locks.held(subject),
                window=worker.configuration.batch_window,
                alone=not (ticket.group and ticket.is_boot),
            )
        else:
            decide([ticket], False)

        # Logged here, in the ticket's own thread, to carry its own request id.
        answer = ticket.answer or Answer(fault=INTERNAL_ERROR)
        if answer.fault is not None:
            raise _refusal(answer, ticket.servers)
        LOG.info("%s", answer.detail, instance_uuid=ticket.servers[0])
        return answer.selections


def _decide(worker: Worker, tickets: Sequence[Ticket], has_waited: bool) -> None:
    LOG.debug("Deciding on %d requests", len(tickets))
    if has_waited:
        for ticket in tickets:
            ticket.candidates = None
    Decision(worker, tickets).make()


def _refusal(answer: Answer, servers: Sequence[str]) -> Exception:
    LOG.info("Refused: %s %s", answer.fault, answer.detail, instance_uuid=servers[0])
    refusal: Exception = exception.NoValidHost(
        reason=faults.shorten(answer.fault or "")
    )
    return refusal
