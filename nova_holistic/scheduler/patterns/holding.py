"""Holding a plan's room: recorded first, written at once, and then verified."""

import contextlib
import dataclasses
import secrets
import time
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from oslo_utils import uuidutils

from nova_holistic.decision.ports import Conflict, Reservation, Reserver
from nova_holistic.model import traffic
from nova_holistic.model.hosts import RACK
from nova_holistic.model.plan import Assignment, Plan
from nova_holistic.model.problem import Kind, Option, Problem
from nova_holistic.model.rules import partition_levels
from nova_holistic.model.ties import HOLDER
from nova_holistic.patterns import rendering, storing, tokens
from nova_holistic.patterns.placing.joint import PatternPlan
from nova_holistic.patterns.rendering import PoolToken, Tokens
from nova_holistic.scheduler.bandwidth import request_groups
from nova_holistic.scheduler.patterns import describing, pattern_links
from nova_holistic.scheduler.patterns.backend import PatternBackend
from nova_holistic.scheduler.patterns.planning import DoesNotFit, PatternPlanner
from nova_holistic.scheduler.placement import claims
from nova_holistic.scheduler.placement.recorded_alternates import PlacedRequests
from nova_holistic.scheduler.placement.reservers import ClaimReserver
from nova_holistic.scheduler.quota import checks, limits
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state.nova_state import NovaState
from nova_holistic.store.tables import Status

#: For each project. They take no quota, but the store keeps their files.
MOST_WITHOUT_HOLDS = 20


class _HoldClaimer(claims.Claimer):
    def _owner(self, request: NovaRequest) -> tuple[str, str]:
        return HOLDER, HOLDER


def hold(planner: PatternPlanner) -> str:
    """Returns the new pattern's id."""
    return planner.place(partial(_HoldingBackend, planner)).pattern_id


class _HoldingBackend(PatternBackend):
    state_class = NovaState

    def __init__(self, planner: PatternPlanner, *args: Any) -> None:
        super().__init__(*args)
        self._planner = planner
        self.pattern_id = uuidutils.generate_uuid()

    def _reserver(self, state: NovaState) -> Reserver[NovaRequest]:
        return _HoldReserver(self._planner, self, state)

    def place_nothing(self) -> None:
        super().place_nothing()
        records, project = self._worker.records, self._planner.context.project_id
        if records.count_without_holds(project) >= MOST_WITHOUT_HOLDS:
            raise DoesNotFit(
                f"The project has {MOST_WITHOUT_HOLDS} HELD patterns that hold no "
                "server. Deploy or delete one first."
            )
        records.add(self.row({}), [])
        records.advance(self.pattern_id, [Status.PLANNING], Status.HELD)

    def row(self, role_tokens: Mapping[str, str]) -> Mapping[str, Any]:
        """The pattern's record, for its latest plan."""
        pattern, context = self._planner.pattern, self._planner.context
        configuration, project = self._worker.configuration, context.project_id
        secret = configuration.volume_secret or ""
        pools = {
            copy: PoolToken(tokens.for_pool(secret, project, pool.name), pool.zone)
            for copy, pool in self.pattern_plan.pools.items()
        }
        rendered = rendering.render_stack(pattern, Tokens(role_tokens, pools))
        return {
            "id": self.pattern_id,
            "project": project,
            "user": context.user_id,
            "name": pattern.name,
            "expires": int(time.time()) + configuration.hold_seconds,
            "plan": describing.plan(pattern, self.pattern_plan, self.inputs.levels),
            "stack": {},
            "template": storing.as_text(rendered),
        }


class _HoldReserver(ClaimReserver):
    def __init__(
        self, planner: PatternPlanner, backend: _HoldingBackend, state: NovaState
    ) -> None:
        worker, self._context = planner.worker, planner.context
        claimer = _HoldClaimer(self._context, worker.placement, lambda _: None)
        super().__init__(worker, backend.candidates, claimer, planner.record)
        self._planner, self._backend, self._state = planner, backend, state
        self._pattern, self._id = planner.pattern, backend.pattern_id
        self._tokens = {role: secrets.token_hex(16) for role in self._pattern.roles}

    @property
    def _plan(self) -> PatternPlan:
        return self._backend.pattern_plan

    @contextlib.contextmanager
    def reserve(
        self, requests: PlacedRequests, plan: Plan, problem: Problem
    ) -> Iterator[Reservation]:
        holds, ordered = list[dict[str, Any]](), dict(plan.placed)
        for request, solver_request in requests.items():
            # Which server of a role gets which host matters to that server's volumes.
            options = [self._plan.servers[request.role, nth] for nth in request.numbers]
            ordered[solver_request] = tuple(map(Assignment, options))
            hold_of = partial(self._hold, solver_request.kind)
            holds += map(hold_of, request.numbers, request.servers, options)
        plan, records = dataclasses.replace(plan, placed=ordered), self._worker.records
        # If this worker dies from here on, the record leads to whatever it wrote.
        records.add(self._backend.row(self._tokens), holds)
        try:
            with self._claimed(requests, plan, problem) as reservation:
                yield reservation
                self._verify_totals()
                if not records.advance(self._id, [Status.PLANNING], Status.HELD):
                    raise Conflict("The holds expired before they were verified")
        except Exception:
            records.advance(self._id, [Status.PLANNING], Status.DELETED)
            raise

    def _verify_totals(self) -> None:
        """Check quota, subnets and uplinks by the records, which now have any racer."""
        worker = self._worker
        try:
            checks.check_pattern(worker, self._context, self._planner.charge, self._id)
        except checks.QuotaExceeded as error:
            raise Conflict(f"After a race: {error}") from None
        if reason := self._planner.address_shortage(self._id):
            raise Conflict(f"After a race: {reason}")
        if not self._pattern.links:
            return
        flows, racks = describing.flows(self._pattern, self._plan, RACK)
        ours, uplinks = traffic.loads(flows, racks), self._backend.inputs.uplinks()
        if any(mbps and rack in uplinks for rack, mbps in ours.items()):
            loads = pattern_links.uplink_loads(worker.records, self._state)
            others = {rack: loads[rack] - ours.get(rack, 0) for rack in loads}
            if traffic.worsened(others, loads, uplinks):
                raise Conflict("After a race, an uplink is over its limit")

    def _hold(
        self, kind: Kind, nth: int, consumer: str, option: Option
    ) -> dict[str, Any]:
        filtered = self._candidates.filtered[kind.key]
        part = self._backend.roles[kind.key]
        role, flavor = part.role, filtered.spec.flavor
        volumes = describing.volume_ties(self._pattern, self._plan, role, nth)
        return {
            "id": consumer,
            "pattern": self._id,
            "token": role.hold_token(self._tokens, nth),
            "role": role.name,
            "nth": nth,
            "name": role.server(nth),
            "host": option.host.name,
            "terms": {
                "node": option.host.node,
                "request": filtered.allocations[option],
                "flavor": flavor.flavorid,
                "charge": dict(limits.legacy_charge(flavor)),
                "ports": role.new_ports,
                "fixed_ips": self._planner.fixed_ips_of(role),
                "group": role.group and role.group.name,
                "partition": min(kind.partitions, default=None),
                "partition_levels": partition_levels(
                    kind.group.rules if kind.group else ()
                ),
                "request_groups": [
                    [each.requester_id, dict(each.resources)]
                    for each in request_groups.of(filtered.spec)
                ],
                "volumes": list(volumes),
                "pins": [
                    [each.level, sorted(each.domains)]
                    for each in kind.bindings
                    if not each.is_relaxable
                ],
            },
        }
