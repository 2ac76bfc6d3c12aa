"""One joint yes or no for a pattern."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any

from nova import exception
from oslo_log import log as logging

from nova_holistic.access import Access
from nova_holistic.decision.timings import DecisionRecord
from nova_holistic.model import faults
from nova_holistic.model.hosts import ZONE
from nova_holistic.model.plan import Plan, Verdict
from nova_holistic.model.text import some
from nova_holistic.patterns import checking, reading
from nova_holistic.patterns.pattern import SERVER, Relation, party
from nova_holistic.patterns.placing.joint import PatternInputs, PatternPlan
from nova_holistic.patterns.placing.storage import Pools
from nova_holistic.scheduler.patterns import pattern_links, role_requests
from nova_holistic.scheduler.patterns.drafted_candidates import PatternBriefing
from nova_holistic.scheduler.patterns.pools import Cinder
from nova_holistic.scheduler.quota import checks, limits
from nova_holistic.scheduler.request import INTERNAL_ERROR, STILL_BUILDING
from nova_holistic.scheduler.state.topology import AggregateTopology
from nova_holistic.scheduler.worker import Worker
from nova_holistic.wire import RequestError

LOG = logging.getLogger(__name__)


class DoesNotFit(Exception):
    """The pattern cannot be placed. The reason is fit for a tenant."""


class PatternPlanner:
    """Of one question: a pattern's text, and what the API has found out about it."""

    def __init__(
        self, worker: Worker, access: Access, context: Any, question: Mapping[str, Any]
    ) -> None:
        self.worker, self.context = worker, context
        self._access, self._question = access, question
        self._settings = settings = worker.configuration.settings
        source = reading.source_of(Path(question["file"]), question["text"])
        self.pattern = reading.read(source, question["parameters"])
        checking.settle_levels(self.pattern, settings.levels)
        if worker.configuration.volume_secret and not settings.cross_az_attach:
            for _, volume in self.pattern.volumes():
                volume.relations = [*volume.relations, Relation(SERVER, ZONE, True)]
        self.record = DecisionRecord(
            1, sum(r.size for r in self.pattern.roles.values())
        )
        #: What its servers take of the quota. It is known once they are placed.
        self.charge = Counter[str]()

    def place(
        self, to_hold: bool = False
    ) -> tuple[PatternBriefing, PatternInputs, PatternPlan]:
        """On the cloud as it is now. Unless a hold will, it checks the room too."""
        while True:
            briefing, brief, outcome = self._place(is_dry_run=not to_hold)
            party = briefing.party
            if to_hold or not party or party.has_room(outcome.plan.options):
                return briefing, brief, outcome
            # After a few of these the index is no longer believed, so the loop ends.
            self.record.conflicts += 1

    def _place(
        self, is_dry_run: bool
    ) -> tuple[PatternBriefing, PatternInputs, PatternPlan]:
        worker, pattern, levels = self.worker, self.pattern, self._settings.levels
        found = self._question["servers"]
        parts = role_requests.cast(worker, self._access, self.context, pattern, found)
        self._check_quota(parts)
        for part in parts:
            part.ticket.is_dry_run = is_dry_run
        topology = AggregateTopology(worker.host_manager, levels)
        locator = worker.locator(self.context)
        loads = cache(
            lambda: pattern_links.uplink_loads(worker.records, locator, topology)
        )
        uplinks = cache(lambda: pattern_links.uplink_limits(topology))
        brief = PatternInputs(pattern, levels, self._pools(), loads, uplinks)
        try:
            briefing = PatternBriefing(worker, parts, topology, self.record)
        except exception.NoValidHost:
            raise DoesNotFit(faults.NO_ROOM) from None
        for part in parts:
            if (answer := part.ticket.answer) and answer.fault == INTERNAL_ERROR:
                raise RequestError(HTTPStatus.SERVICE_UNAVAILABLE, INTERNAL_ERROR)
            if answer and answer.fault == STILL_BUILDING:
                raise DoesNotFit(STILL_BUILDING)
            if answer:
                raise pattern.fault(part.role.trail, str(answer.fault))
        outcome = briefing.place(brief)
        if outcome.plan.refused:
            raise DoesNotFit(self._reason(outcome.plan))
        return briefing, brief, outcome

    def _check_quota(self, parts: Sequence[role_requests.RoleRequest]) -> None:
        """Before any host is looked at, so that a refusal tells nothing of them."""
        members = Counter[object]()
        for part in (each for each in parts if each.role.group):
            members[part.role.group] += len(part.numbers)
        self.charge = Counter()
        for part in parts:
            charge = limits.charge(part.ticket.spec)
            self.charge.update({k: n * len(part.numbers) for k, n in charge.items()})
        try:
            checks.check_groups(self.context, members.values())
            checks.check_pattern(self.worker, self.context, self.charge)
        except checks.Exceeded as error:
            raise DoesNotFit(str(error)) from None

    def _pools(self) -> Pools:
        pattern, worker = self.pattern, self.worker
        steered = [each for each in pattern.volumes() if pattern.is_steered(*each)]
        if not worker.configuration.volume_secret:
            if steered:
                cause = "this cloud does not choose pools for volumes; ask its operator"
                raise pattern.fault(steered[0][1].trail, cause)
            return {}
        if not (volumes := dict.fromkeys(pattern.every_volume())):
            return {}
        promised = Counter[str]()
        for other in filter(pattern_links.is_coming, worker.records.living()):
            for each in other.plan["volumes"]:
                promised[each["locality"]["pool"]] += each["size"]
        cinder = Cinder(self._settings.levels, self._question["volume_types"], promised)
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
        return {party(role, volume): pools[volume] for role, volume in steered}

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
