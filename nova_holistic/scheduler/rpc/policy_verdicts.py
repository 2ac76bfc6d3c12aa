"""Whether the operator's Datalog policies find fault with one server's place."""

import dataclasses
from collections.abc import Sequence

from oslo_log import log as logging

from nova_holistic.model.facts import Key, Unreadable
from nova_holistic.model.rules import NO_LEVEL
from nova_holistic.model.text import some
from nova_holistic.policy.cloud_view import ProposedServers
from nova_holistic.policy.errors import PolicyError
from nova_holistic.policy.evaluator import PolicyRow
from nova_holistic.policy.plugins import Errors
from nova_holistic.policy.program import OutputTable
from nova_holistic.scheduler.policies.source import NovaPolicyFacts
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.rpc.verdicts import RuleVerdict
from nova_holistic.scheduler.state.nova_state import NovaState
from nova_holistic.scheduler.worker import Worker

LOG = logging.getLogger(__name__)

_UNCHECKED = "The policies cannot be checked now."
_UNMEASURED = "It depends on a reading of use that is missing."


def of_server(
    worker: Worker,
    state: NovaState,
    request: NovaRequest,
    for_operator: bool,
    doubt: str | None,
) -> list[RuleVerdict]:
    """One verdict for each policy. A tenant gets one for all that forbid anything.

    ``doubt`` says why the server's place cannot be judged, if it cannot.
    """
    if not (source := NovaPolicyFacts.of(worker, state, [request])):
        return []
    assert Errors.cause
    unnamed = Errors.cause.rule
    by_name: dict[str, list[OutputTable]] = {}
    for output in source.policy_set.outputs:
        if output.table.depends_on_placement and (for_operator or output.is_error):
            name = output.policy.name if for_operator else unnamed
            by_name.setdefault(name, []).append(output)
    rows: dict[PolicyRow, bool] = {}
    try:
        if by_name and not doubt:
            rows = _rows_of(source, request.servers[0])
    except (PolicyError, Unreadable) as error:
        LOG.warning("Cannot check the policies for an explanation: %s", error)
        doubt = _UNCHECKED

    def verdict(name: str, outputs: Sequence[OutputTable]) -> RuleVerdict:
        its = [row for row in rows if row.output in outputs]
        errors = [row for row in its if row.is_error]
        stated = RuleVerdict(
            rule=name,
            for_tenant=unnamed,
            level=NO_LEVEL,
            source="datalog",
            hard=any(each.is_error for each in outputs),
            detail=f"It gives {some(row.text() for row in its)}." if its else None,
        )
        if not stated.hard:
            return stated
        if any(map(rows.get, errors)):
            return stated.broken(stated.detail, moves=None)
        if doubt or errors:
            return dataclasses.replace(stated, note=doubt or _UNMEASURED)
        return stated.kept()

    return [verdict(name, outputs) for name, outputs in by_name.items()]


def _rows_of(source: NovaPolicyFacts, server: str) -> dict[PolicyRow, bool]:
    """The errors and warnings that the server has a part in, and if each is certain.

    Proposing the host that it is on finds them without reading the whole cloud.
    """
    facts = source.read(exact=True)
    evaluator = source.evaluator(facts)
    staying = [
        ProposedServers(each.server, each.host)
        for each in facts.servers_by(Key.ID, [server])
    ]
    rows = [effect.row for effect in evaluator.effects(staying) if effect.held]
    certain = evaluator.certain(rows)
    return {row: row in certain for row in rows}
