"""Admitting one of Nova's requests: real, for a dry run, or for a pattern's role."""

from typing import Any

from oslo_log import log as logging

from nova_holistic.access import NAME_DOMAIN, PolicyEnforcer
from nova_holistic.decision import admission
from nova_holistic.decision.request import Operation
from nova_holistic.scheduler.networks import nics
from nova_holistic.scheduler.patterns.membership import PatternMembership
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.worker import Worker

LOG = logging.getLogger(__name__)


def classify(
    worker: Worker, context: Any, spec: Any, servers: list[str]
) -> NovaRequest:
    """Nova does not say whether it asks for a boot or a move, so its records do."""
    locator = worker.locator(context)
    if not locator.has_booted(servers[0]):
        return NovaRequest.of(context, spec, servers, worker.settings)
    source, is_evacuation, resize = locator.departure(servers[0])
    operation = Operation.EVACUATION if is_evacuation else Operation.MOVE
    return NovaRequest.of(
        context, spec, servers, worker.settings, operation, source=source, resize=resize
    )


def admit(worker: Worker, access: PolicyEnforcer, request: NovaRequest) -> None:
    """Raise InvalidHint unless its hints can stand, and find its pattern and ports."""
    hints, has_group = request.hints, bool(request.group)
    if request.is_boot:
        admission.check_boot(
            hints,
            worker.settings,
            has_group=has_group,
            may_name_domains=lambda: access.allows(
                NAME_DOMAIN, request.context, request.project
            ),
        )
    for reason in admission.unusable_hints(hints, has_group=has_group):
        LOG.warning(
            "Skipping a stored hint: %s", reason, instance_uuid=request.servers[0]
        )
    if request.nics is None:
        context, spec = request.context, request.spec
        request.nics = nics.resolve(worker.networks, context, spec, request.is_boot)
    if hints.hold:
        request.pattern = PatternMembership.of(worker, hints.hold, request)
        # A pattern's rules and uplinks are checked for the chosen host alone.
        request.alternates = 0
