"""Planning a whole pattern: all its servers and volumes fit, or none is placed."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

from nova import exception
from oslo_log import log as logging

from nova_holistic.access import PolicyEnforcer
from nova_holistic.decision.cycle import BUSY, SchedulingCycle
from nova_holistic.decision.outcome import INTERNAL_ERROR, STILL_BUILDING, Refused
from nova_holistic.decision.timings import DecisionRecord
from nova_holistic.model import faults
from nova_holistic.model.hosts import ZONE
from nova_holistic.model.plan import Plan, Verdict
from nova_holistic.model.rules import Mode
from nova_holistic.model.text import some
from nova_holistic.patterns import checking, groups, reading
from nova_holistic.patterns.hot.inputs import StackInputs
from nova_holistic.patterns.pattern import SERVER, Role, VolumeRelation, qualified_name
from nova_holistic.patterns.placing.joint import PatternInputs
from nova_holistic.patterns.placing.storage import Pools
from nova_holistic.scheduler.patterns import (
    fixed_ips,
    outside_groups,
    pattern_links,
    role_requests,
)
from nova_holistic.scheduler.patterns.backend import PatternBackend, RoleRefused
from nova_holistic.scheduler.patterns.pools import CinderPools
from nova_holistic.scheduler.patterns.role_requests import RoleRequest
from nova_holistic.scheduler.placement.client import attempts
from nova_holistic.scheduler.quota import checks, limits
from nova_holistic.scheduler.state.nova_state import NovaState
from nova_holistic.scheduler.worker import Worker
from nova_holistic.wire import RequestError

LOG = logging.getLogger(__name__)

B = TypeVar("B", bound=PatternBackend)


class DoesNotFit(Exception):
    """The pattern cannot be placed. The reason is fit for a tenant."""


class PatternPlanner:
    """Serves one question: a pattern's text, and what the API has looked up for it."""

    def __init__(
        self,
        worker: Worker,
        access: PolicyEnforcer,
        context: Any,
        question: Mapping[str, Any],
    ) -> None:
        self.worker, self.context = worker, context
        self._access, self._question = access, question
        self._settings = settings = worker.settings
        source = reading.source_of(Path(question["file"]), question["text"])
        inputs = StackInputs(**question["inputs"])
        self.pattern = reading.read(source, question["parameters"], inputs)
        for group, (policy, most) in question["groups"].items():
            groups.adopt(self.pattern, group, Mode(policy), most)
        checking.resolve_levels(self.pattern, settings.levels)
        if worker.configuration.volume_secret and not settings.cross_az_attach:
            for _, volume in self.pattern.volumes():
                volume.relations = [
                    *volume.relations,
                    VolumeRelation(SERVER, ZONE, True),
                ]
        self.record = DecisionRecord(
            1, sum(r.size for r in self.pattern.roles.values())
        )
        #: What its servers take of the quota. It is known once they are placed.
        self.charge = Counter[str]()

    def place(self, make_backend: Callable[..., B]) -> B:
        """Run the cycle, again after each lost race. Returns the backend that won."""
        for _ in attempts():
            roles = self._role_requests()
            backend = make_backend(self.worker, roles, self._inputs())
            if not (requests := [each.request for each in roles]):
                backend.place_nothing()
                return backend
            with contextlib.suppress(RoleRefused):
                SchedulingCycle(requests, backend, self.record).run()
            if requests[0].outcome is not BUSY:
                self._raise_if_refused(backend)
                return backend
        raise RequestError(
            HTTPStatus.TOO_MANY_REQUESTS, "Others kept taking the room. Try again."
        )

    def fixed_ips_of(self, role: Role) -> list[fixed_ips.Wanted]:
        """Those of one of its servers."""
        found = self._question["servers"][role.name]["ports"]
        return list(fixed_ips.of_server(role, found))

    def address_shortage(self, recorded_as: str | None = None) -> str | None:
        roles = self.pattern.roles.values()
        wanted = [
            each for role in roles for each in self.fixed_ips_of(role) * role.size
        ]
        return fixed_ips.shortage(self.worker, wanted, recorded_as)

    def _role_requests(self) -> list[RoleRequest]:
        worker, context, found = self.worker, self.context, self._question["servers"]
        roles = role_requests.build(worker, self._access, context, self.pattern, found)
        self._check_quota(roles)
        if reason := self.address_shortage():
            raise DoesNotFit(reason)
        for request in (each.request for each in roles):
            request.may_wait = False
            if worker.host_manager.is_large:
                try:
                    request.queries = worker.queries(context, request.spec)
                except exception.NoValidHost:
                    raise DoesNotFit(faults.NO_ROOM) from None
        return roles

    def _inputs(self) -> PatternInputs:
        worker, state = self.worker, NovaState(self.worker, self.context)
        return PatternInputs(
            self.pattern,
            self._settings.levels,
            self._pools(),
            cache(lambda: pattern_links.uplink_loads(worker.records, state)),
            cache(lambda: pattern_links.uplink_limits(worker)),
        )

    def _raise_if_refused(self, backend: PatternBackend) -> None:
        for role, request in backend.roles.values():
            if not isinstance(refused := request.outcome, Refused):
                continue
            if refused.refusal:
                raise DoesNotFit(self._reason(backend.candidates.plan))
            if refused.reason == INTERNAL_ERROR:
                raise RequestError(HTTPStatus.SERVICE_UNAVAILABLE, INTERNAL_ERROR)
            if refused.reason == STILL_BUILDING:
                raise DoesNotFit(STILL_BUILDING)
            raise self.pattern.fault(role.key_path, refused.reason)

    def _check_quota(self, parts: Sequence[RoleRequest]) -> None:
        """Before any host is looked at, so that a refusal tells nothing of them."""
        members = Counter[object]()
        for part in (
            each for each in parts if each.role.group and each.request.is_group_new
        ):
            members[part.role.group] += len(part.request.servers)
        self.charge = Counter()
        for part in parts:
            charge = limits.charge(part.request.spec)
            self.charge.update(
                {k: n * len(part.request.servers) for k, n in charge.items()}
            )
        try:
            checks.check_groups(self.context, members.values())
            outside_groups.admit(self.worker, [each.request for each in parts])
            checks.check_pattern(self.worker, self.context, self.charge)
            ports = sum(r.size * r.new_ports for r in self.pattern.roles.values())
            left = self._question["ports_left"]
            checks.check_ports(self.worker, self.context, ports, left)
        except checks.QuotaExceeded as error:
            raise DoesNotFit(str(error)) from None

    def _pools(self) -> Pools:
        pattern, worker = self.pattern, self.worker
        steered = [each for each in pattern.volumes() if pattern.has_pool_rule(*each)]
        if not worker.configuration.volume_secret:
            if steered:
                cause = "this cloud does not choose pools for volumes; ask its operator"
                raise pattern.fault(steered[0][1].key_path, cause)
            return {}
        if not (volumes := dict.fromkeys(pattern.every_volume())):
            return {}
        promised = Counter[str]()
        for other in filter(pattern_links.is_coming, worker.records.not_deleted()):
            for each in other.plan["volumes"]:
                promised[each["locality"]["pool"]] += each["size"]
        cinder = CinderPools(
            self._settings.levels, self._question["volume_types"], promised
        )
        pools = {volume: cinder.pools(volume) for volume in volumes}
        # A pool has more room for thin volumes than for thick ones.
        offered = (pool for each in pools.values() for pool in each)
        free = {pool: pool.free for pool in sorted(offered, key=lambda p: p.free)}
        if sum(each.size for each in pattern.every_volume()) > sum(
            free.values()
        ) or any(
            all(pool.free < volume.size for pool in pools[volume]) for volume in volumes
        ):
            raise DoesNotFit("There is not enough space for the volumes.")
        return {qualified_name(role, volume): pools[volume] for role, volume in steered}

    def _reason(self, plan: Plan) -> str:
        request, refusal = next(iter(plan.refused.items()))
        LOG.info("Refused a pattern. %s", faults.detail(refusal, request.kind))
        roles = dict.fromkeys(each.kind.role for each in plan.refused)
        reason = faults.describe(refusal) or faults.NO_ROOM
        if refusal.causes and refusal.verdict is not Verdict.RULE:
            among = faults.describe(dataclasses.replace(refusal, verdict=Verdict.RULE))
            reason += f" Among the hosts that were tried: {among}"
        is_partial = len(roles) < len(self.pattern.roles)
        return f"For {some(roles, 5)}: {reason}" if is_partial else reason
