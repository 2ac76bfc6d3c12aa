"""The RPC endpoint for patterns. The API decides who may ask."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus
from typing import Any

from oslo_log import log as logging

from nova_holistic.access import PolicyEnforcer
from nova_holistic.model.errors import InputError
from nova_holistic.scheduler import fleet
from nova_holistic.scheduler.locks import Locks
from nova_holistic.scheduler.patterns import allocations, describing, holding
from nova_holistic.scheduler.patterns.backend import PatternBackend
from nova_holistic.scheduler.patterns.planning import DoesNotFit, PatternPlanner
from nova_holistic.scheduler.placement.client import OUTAGES
from nova_holistic.scheduler.rpc.endpoint import ApiEndpoint, rpc_method, throttled
from nova_holistic.scheduler.rpc.throttle import SolveThrottle
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store.tables import HOLDING, UNSEEN, Status
from nova_holistic.wire import RequestError

LOG = logging.getLogger(__name__)

Answer = dict[str, Any]

_IN_SHADOW_MODE = (
    "This cloud's scheduler is in shadow mode, in which Nova places servers without "
    "regard to patterns. A pattern can be planned, but not held or deployed. Ask the "
    "operator."
)


class PatternEndpoint:
    """Every public method is callable over RPC."""

    target = ApiEndpoint.target

    def __init__(
        self,
        worker: Callable[[], Worker],
        access: PolicyEnforcer,
        locks: Locks,
        throttle: SolveThrottle,
    ) -> None:
        self._worker = worker
        self._access = access
        self._locks = locks
        self._throttle = throttle

    @rpc_method
    @throttled
    def plan_pattern(self, context: Any, question: Mapping[str, Any]) -> Answer:
        try:
            with self._planning(context, question) as planning:
                backend = planning.place(PatternBackend)
        except DoesNotFit as error:
            return {"fits": False, "reason": str(error)}
        fit = describing.fit(
            planning.pattern, backend.pattern_plan, backend.settings.levels
        )
        return {"fits": True, "reason": None, **fit}

    @rpc_method
    @throttled
    def hold_pattern(self, context: Any, question: Mapping[str, Any]) -> str:
        self._require_active_mode()
        try:
            with (
                self._planning(context, question) as planning,
                # So that one project's patterns do not race for its quota.
                self._locks.held(f"patterns of {context.project_id}"),
            ):
                return holding.hold(planning)
        except DoesNotFit as error:
            raise RequestError(HTTPStatus.CONFLICT, str(error)) from None

    @rpc_method
    def list_patterns(self, context: Any, project: str | None) -> list[Answer]:
        return list(map(describing.summary, self._worker().records.listed(project)))

    @rpc_method
    def show_pattern(self, context: Any, key: str, in_full: bool) -> Answer | None:
        worker = self._worker()
        if not (pattern := worker.records.pattern(key)) or pattern.status in UNSEEN:
            return None
        if in_full:
            return describing.in_full(worker, context, pattern)
        return describing.summary(pattern)

    @rpc_method
    def pattern_template(self, context: Any, key: str) -> str:
        return self._worker().records.template(key)

    @rpc_method
    def advance_pattern(
        self, context: Any, key: str, origin: str, status: str, stack: Any
    ) -> bool:
        """Whether it was still in the status ``origin``."""
        if (origin, status) == (Status.HELD, Status.DEPLOYING):
            self._require_active_mode()
        worker = self._worker()
        has_changed = worker.records.advance(key, [origin], status, stack)
        if has_changed and status not in HOLDING:
            # Or else a later round does it.
            with contextlib.suppress(*OUTAGES):
                allocations.release(worker, context, worker.records.holds([key]))
        return has_changed

    def _require_active_mode(self) -> None:
        if fleet.shadow_hosts(self._worker().configuration.mode):
            raise RequestError(HTTPStatus.CONFLICT, _IN_SHADOW_MODE)

    @contextlib.contextmanager
    def _planning(
        self, context: Any, question: Mapping[str, Any]
    ) -> Iterator[PatternPlanner]:
        try:
            planning = PatternPlanner(self._worker(), self._access, context, question)
            yield planning
            planning.record.finish()
            record, name = planning.record, planning.pattern.name
            LOG.info("Planned the pattern %s by %s. %s", name, record.method, record)
        except InputError as error:
            raise RequestError(HTTPStatus.BAD_REQUEST, str(error)) from None
