"""Reading a server's hints, and refusing a boot whose hints cannot stand."""

from typing import Any

from oslo_log import log as logging

from nova_holistic.access import NAME_DOMAIN, Access
from nova_holistic.model import hints
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.hints import Hints
from nova_holistic.model.rules import RuleSource, spell
from nova_holistic.model.settings import Settings
from nova_holistic.scheduler.request import NovaRequest, group_of
from nova_holistic.scheduler.worker import Worker

LOG = logging.getLogger(__name__)

FORBIDDEN = "Policy does not allow you to use"


def hints_of(spec: Any, settings: Settings) -> Hints:
    stated = spec.scheduler_hints if "scheduler_hints" in spec else None
    extra_specs = spec.flavor.extra_specs if "extra_specs" in spec.flavor else None
    return hints.of_server(stated or {}, extra_specs or {}, settings.levels)


def check_boot(worker: Worker, access: Access, request: NovaRequest) -> None:
    context, spec, wanted = request.context, request.spec, request.hints
    settings = worker.configuration.settings
    wanted.check()
    for reference in wanted.references:
        # A flavor is the operator's own work, whoever boots from it.
        named = reference.key == hints.IN and reference.source is RuleSource.HINT
        if named and not access.allows(NAME_DOMAIN, context, spec.project_id):
            raise InvalidHint(f"{FORBIDDEN} {reference}.")

    if group_of(spec) is None:
        if names := _needing_a_group(spec, settings):
            raise InvalidHint(without_group(names[0]))
    elif wanted.size and wanted.size > settings.max_size:
        raise InvalidHint(
            f"{spell(hints.SIZE)} is above this cloud's limit. Try a smaller size."
        )


def without_group(name: object) -> str:
    return f"{name} needs a server group. Add the hint group=UUID."


def warn_of_skipped(spec: Any, wanted: Hints, settings: Settings) -> None:
    """A server's hints cannot be edited, so a stale one must not block its moves."""
    skipped = list(wanted.errors)
    if group_of(spec) is None:
        skipped += map(without_group, _needing_a_group(spec, settings))
    for reason in skipped:
        LOG.warning(
            "Skipping a stored hint: %s", reason, instance_uuid=spec.instance_uuid
        )


def _needing_a_group(spec: Any, settings: Settings) -> list[str]:
    stated = spec.scheduler_hints if "scheduler_hints" in spec else None
    return list(hints.parse(stated or {}, settings.levels).needing_a_group)
