"""Having Nova answer a request, and queueing it to be judged."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import oslo_messaging as messaging
from nova.scheduler import utils
from oslo_log import log as logging
from oslo_utils import timeutils

from nova_holistic.access import PolicyEnforcer
from nova_holistic.model.text import plain
from nova_holistic.scheduler.metrics import Metrics
from nova_holistic.scheduler.request import group_of
from nova_holistic.scheduler.shadow.backlog import Backlog
from nova_holistic.scheduler.shadow.comparison import Comparison
from nova_holistic.scheduler.shadow.findings import Difference, Dropped, Finding
from nova_holistic.scheduler.shadow.observation import (
    Observation,
    StockScheduler,
)
from nova_holistic.scheduler.worker import Worker

# Operators search the log for "shadow", which is in the name of this package's
# loggers. So they log nothing for a request on which the two schedulers agree.
LOG = logging.getLogger(__name__)


class Shadow:
    def __init__(
        self,
        worker: Callable[[], Worker],
        access: PolicyEnforcer,
        metrics: Metrics,
    ) -> None:
        self._worker, self._access, self._metrics = worker, access, metrics
        self._backlog = Backlog[Observation](self._judge, metrics.shadow_dropped)

    def start(self) -> None:
        self._backlog.start()

    def select_destinations(
        self, placement: Any, notifier: Any, context: Any, *args: Any, **kwargs: Any
    ) -> Any:
        hosts = self._worker().host_manager.stock.manager()
        with self._backlog.serving():
            seen = self._observation(context, *args, **kwargs)
            stock = StockScheduler(hosts, placement, notifier, seen)
            if not seen:
                return stock.select_destinations(context, *args, **kwargs)
            with self._queued(seen):
                answer = stock.select_destinations(context, **kwargs)
                with seen.recording():
                    seen.selections = [first for first, *_ in answer]
                return answer

    def _observation(
        self,
        context: Any,
        *legacy: Any,
        spec_obj: Any = None,
        instance_uuids: Any = None,
        return_objects: bool = False,
        return_alternates: bool = False,
        **_: Any,
    ) -> Observation | None:
        """None if there is no room to judge it, or we would leave it to Nova anyway."""
        if legacy or not (spec_obj and instance_uuids and return_objects):
            return None
        if utils.request_is_rebuild(spec_obj):
            return None
        if self._backlog.is_full:
            self._metrics.shadow_dropped(Dropped.QUEUE_FULL)
            return None
        # The conductor names a cell for every move. Nova's records tell a move from a
        # boot only until the answer is given, and to read them would slow the request.
        asked = "requested_destination" in spec_obj and spec_obj.requested_destination
        is_boot = not (asked and "cell" in asked)
        return Observation(context, list(instance_uuids), is_boot, return_alternates)

    @contextlib.contextmanager
    def _queued(self, seen: Observation) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        except Exception as error:
            # NoValidHost is the only exception that Nova's scheduler expects.
            seen.has_failed |= not isinstance(error, messaging.ExpectedException)
            raise
        finally:
            with seen.recording():
                seen.seconds += time.monotonic() - started
                seen.answered = timeutils.utcnow()
                self._backlog.add(seen, len(seen.states))

    def _judge(self, seen: Observation) -> bool:
        found = Comparison(self._worker(), self._access, seen).make()
        if isinstance(found, Dropped):
            self._metrics.shadow_dropped(found)
        elif found is not None:
            self._report(seen, found)
        return found is not None

    def _report(self, seen: Observation, found: Finding) -> None:
        if found.difference is not Difference.NONE:
            group = group_of(seen.spec)
            LOG.info(
                "shadow %s%s: %s",
                found.difference.value,
                f" in the group {group}" if group else "",
                plain(found.detail),
                context=seen.context,
                instance_uuid=seen.servers[0],
            )
        self._metrics.shadow_judged(found.difference, seen.seconds, found.seconds)
