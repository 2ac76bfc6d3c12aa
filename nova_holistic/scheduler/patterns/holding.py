"""Holding a plan's room: recorded first, written at once, and then verified."""

import contextlib
import secrets
import time
from collections.abc import Mapping
from functools import partial
from http import HTTPStatus
from typing import Any

from oslo_log import log as logging
from oslo_utils import uuidutils

from nova_holistic.decision.timings import Stage
from nova_holistic.decision.verification import Verifier
from nova_holistic.model import traffic
from nova_holistic.model.hosts import RACK
from nova_holistic.model.problem import Kind, Option
from nova_holistic.model.ties import HOLDER
from nova_holistic.patterns import rendering, tokens
from nova_holistic.patterns.placing.joint import PatternInputs, PatternPlan
from nova_holistic.patterns.rendering import Steering, Tokens
from nova_holistic.scheduler.patterns import describing, pattern_links
from nova_holistic.scheduler.patterns.drafted_candidates import PatternBriefing
from nova_holistic.scheduler.patterns.planning import PatternPlanner
from nova_holistic.scheduler.placement import claims, client
from nova_holistic.scheduler.quota import checks, limits
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.store.tables import Status
from nova_holistic.wire import RequestError

LOG = logging.getLogger(__name__)


class _Holder(claims.Claimer):
    def _owner(self, ticket: NovaRequest) -> tuple[str, str]:
        return HOLDER, HOLDER


def hold(planning: PatternPlanner) -> str:
    """Returns the new pattern's id."""
    for _ in client.attempts():
        try:
            return _Holding(planning, *planning.place(to_hold=True)).make()
        except claims.Conflict as conflict:
            planning.record.conflicts += 1
            LOG.info("Planning again. %s", conflict)
    raise RequestError(
        HTTPStatus.TOO_MANY_REQUESTS, "Others kept taking the room. Try again."
    )


class _Holding:
    def __init__(
        self,
        planning: PatternPlanner,
        briefing: PatternBriefing,
        brief: PatternInputs,
        outcome: PatternPlan,
    ) -> None:
        self._planning, self._worker = planning, planning.worker
        self._briefing, self._brief, self._outcome = briefing, brief, outcome
        self._pattern, self._context = planning.pattern, planning.context
        self._id = uuidutils.generate_uuid()
        self._tokens = {role: secrets.token_hex(16) for role in self._pattern.roles}

    def make(self) -> str:
        briefing, plan, records = (
            self._briefing,
            self._outcome.plan,
            self._worker.records,
        )
        claim, holds = {}, list[dict[str, Any]]()
        for kind, survey in briefing.surveys.items():
            part = briefing.part(survey)
            options = [self._outcome.servers[kind.role, nth] for nth in part.numbers]
            claim[part.ticket] = [survey.allocations[option] for option in options]
            holds += map(
                partial(self._hold, kind), part.numbers, survey.servers, options
            )
            version = survey.candidates.version
        # If this worker dies from here on, the record leads to whatever it wrote.
        records.add(self._record(), holds)
        claimer = _Holder(self._context, self._worker.placement, lambda _: None)
        stage = self._planning.record.stage
        try:
            verifier = Verifier(self._worker, briefing, plan)
            if briefing.party:
                briefing.party.expect(plan.options)
            with (
                stage(Stage.CLAIM),
                claimer.tentatively(claim, version),
                stage(Stage.VERIFY),
            ):
                verifier.verify(())
                self._verify_totals()
                if not records.advance(self._id, [Status.PLANNING], Status.HELD):
                    raise claims.Conflict("The holds expired before they were verified")
        except Exception:
            records.advance(self._id, [Status.PLANNING], Status.DELETED)
            if briefing.party:
                with contextlib.suppress(*client.OUTAGES):
                    briefing.party.learn(plan.options)
            raise
        return self._id

    def _verify_totals(self) -> None:
        """Of the records, which now have this pattern and any that raced with it."""
        worker, topology = self._worker, self._briefing.topology
        try:
            checks.check_pattern(worker, self._context, self._planning.charge, self._id)
        except checks.Exceeded as error:
            raise claims.Conflict(f"After a race: {error}") from None
        if not self._pattern.links:
            return
        flows, racks = describing.flows(self._pattern, self._outcome, RACK)
        ours, uplinks = traffic.loads(flows, racks), self._brief.uplinks()
        if any(mbps and rack in uplinks for rack, mbps in ours.items()):
            locator = worker.locator(self._context)
            loads = pattern_links.uplink_loads(worker.records, locator, topology)
            others = {rack: loads[rack] - ours.get(rack, 0) for rack in loads}
            if traffic.worsened(others, loads, uplinks):
                raise claims.Conflict("After a race, an uplink is over its limit")

    def _record(self) -> Mapping[str, Any]:
        configuration, project = self._worker.configuration, self._context.project_id
        secret = configuration.volume_secret or ""
        pools = {
            copy: Steering(tokens.for_pool(secret, project, pool.name), pool.zone)
            for copy, pool in self._outcome.pools.items()
        }
        template = rendering.render(self._pattern, Tokens(self._tokens, pools))
        return {
            "id": self._id,
            "project": project,
            "user": self._context.user_id,
            "name": self._pattern.name,
            "expires": int(time.time()) + configuration.hold_seconds,
            "plan": describing.plan(self._pattern, self._outcome, self._brief.levels),
            "stack": {},
            "template": rendering.as_yaml(template),
        }

    def _hold(
        self, kind: Kind, nth: int, consumer: str, option: Option
    ) -> dict[str, Any]:
        survey = self._briefing.surveys[kind]
        part = self._briefing.part(survey)
        role, flavor = part.role, survey.spec.flavor
        volumes = describing.volume_ties(self._pattern, self._outcome, role, nth)
        return {
            "id": consumer,
            "pattern": self._id,
            "token": f"{self._tokens[role.name]}.{nth}",
            "role": role.name,
            "nth": nth,
            "name": role.server(nth),
            "host": option.host.name,
            "terms": {
                "node": option.host.node,
                "request": survey.allocations[option],
                "flavor": flavor.flavorid,
                "charge": dict(limits.legacy_charge(flavor)),
                "group": role.group and role.group.name,
                "segments": part.segments,
                "volumes": list(volumes),
                "pins": [
                    [each.level, sorted(each.domains)]
                    for each in kind.bindings
                    if not each.is_relaxable
                ],
            },
        }
