"""Running Nova's own scheduler, and keeping what it saw and what it answered.

The shadow decides later from these copies. So neither Nova's claim, nor any that
comes after it, takes room from the shadow's answer.
"""

import contextlib
import copy
import datetime
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from nova.scheduler import manager
from oslo_log import log as logging
from oslo_utils import timeutils

from nova_holistic.scheduler.compat.nova_internals import Candidates

LOG = logging.getLogger(__name__)


@dataclass(eq=False)
class Observation:
    context: Any
    servers: Sequence[str]
    is_boot: bool
    with_alternates: bool
    started: datetime.datetime = field(default_factory=timeutils.utcnow)
    answered: datetime.datetime = field(default_factory=timeutils.utcnow)
    #: As the prefilters left it. None if they, or Placement, left no host.
    spec: Any = None
    #: Placement's answers. For pinned CPUs, Nova asks twice.
    answers: list[tuple[list[Any], dict[str, Any], str]] = field(default_factory=list)
    #: The HostStates, before any filter or server has written on them.
    states: Sequence[Any] = ()
    #: Nova's Selection for each server. It is empty for a refusal.
    selections: Sequence[Any] = ()
    #: Each claim's allocations, and whether Placement granted them.
    claims: list[tuple[Mapping[str, Any], bool]] = field(default_factory=list)
    #: Placement gave no answer, or a copy could not be made.
    has_failed: bool = False
    #: Nova's time until it had read the hosts, and its whole time less its claims.
    read_seconds: float = 0.0
    seconds: float = 0.0

    @cached_property
    def candidates(self) -> Candidates:
        by_provider, summaries = defaultdict(list), {}
        version = self.answers[0][2] if self.answers else None
        for requests, its_summaries, _ in self.answers:
            summaries.update(its_summaries)
            for request in requests:
                for provider in request["allocations"]:
                    by_provider[provider].append(request)
        return Candidates(dict(by_provider), summaries, version)

    @property
    def has_lost_race(self) -> bool:
        """Whether Placement refused a claim for which it had shown room."""
        taken = Counter[tuple[str, str]]()
        for allocations, was_granted in self.claims:
            wanted = Counter(
                {
                    (provider, resource_class): amount
                    for provider, each in allocations.items()
                    for resource_class, amount in each["resources"].items()
                }
            )
            if was_granted:
                taken += wanted
            elif all(taken[key] + n <= self._free(*key) for key, n in wanted.items()):
                return True
        return False

    def _free(self, provider: str, resource_class: str) -> int:
        held = self.candidates.summaries[provider]["resources"][resource_class]
        return int(held["capacity"] - held["used"])

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """For all that is done on the request's path, where it must not fail."""
        try:
            yield
        except Exception:
            LOG.exception("Cannot record Nova's decision")
            self.has_failed = True


class StockScheduler(manager.SchedulerManager):
    """Nova's scheduler for one request. It shares these parts with other requests."""

    placement_client: Any = None

    def __init__(
        self, hosts: Any, placement: Any, notifier: Any, seen: Observation | None
    ) -> None:
        self.host_manager = _ObservedHosts(hosts, seen) if seen else hosts
        self.placement_client = _ObservedClient(placement, seen) if seen else placement
        self.notifier = notifier


class _Observer:
    def __init__(self, wrapped: Any, seen: Observation) -> None:
        self._wrapped, self._seen = wrapped, seen
        self._started = time.monotonic()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._wrapped, name)


class _ObservedHosts(_Observer):
    def get_host_states_by_uuids(self, context: Any, uuids: Any, spec: Any) -> Any:
        states = list(self._wrapped.get_host_states_by_uuids(context, uuids, spec))
        self._seen.read_seconds = time.monotonic() - self._started
        with self._seen.recording():
            self._seen.spec = spec.obj_clone()
            pci = spec.pci_requests if "pci_requests" in spec else None
            takes_devices = bool(pci and pci.requests)
            self._seen.states = [_copy(each, takes_devices) for each in states]
        return iter(states)


class _ObservedClient(_Observer):
    def get_allocation_candidates(self, *args: Any, **kwargs: Any) -> Any:
        found = self._wrapped.get_allocation_candidates(*args, **kwargs)
        with self._seen.recording():
            if found is None or found[0] is None:
                self._seen.has_failed = True
            else:
                # Nova adds to these two, but its filters get copies of the candidates.
                self._seen.answers.append((list(found[0]), dict(found[1]), found[2]))
        return found

    def claim_resources(
        self, context: Any, server: str, request: Any, *args: Any, **kwargs: Any
    ) -> Any:
        started = time.monotonic()
        result = self._wrapped.claim_resources(
            context, server, request, *args, **kwargs
        )
        with self._seen.recording():
            self._seen.seconds -= time.monotonic() - started
            self._seen.claims.append((request["allocations"], bool(result)))
            self._seen.has_failed |= result is None
        return result


def _copy(state: Any, takes_devices: bool) -> Any:
    """Nova changes these parts in place, and replaces the others."""
    copied = copy.copy(state)
    copied.limits = dict(state.limits)
    copied.instances = dict(state.instances)
    if takes_devices:
        copied.pci_stats = copy.deepcopy(state.pci_stats)
    return copied
