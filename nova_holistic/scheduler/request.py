"""One call to the scheduler, from its arrival to its answer."""

import hashlib
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from oslo_serialization import jsonutils

from nova_holistic.decision.request import Operation, SchedulingRequest
from nova_holistic.decision.timings import DecisionRecord
from nova_holistic.model import hints
from nova_holistic.model.hints import Hints
from nova_holistic.model.networks import Nic
from nova_holistic.model.problem import Option
from nova_holistic.model.settings import Settings
from nova_holistic.scheduler.bandwidth import request_groups
from nova_holistic.scheduler.placement.query import Query
from nova_holistic.scheduler.turns import Waiting, with_no_slot

# These fields do not decide where a server may go, given that the group is the same.
_INCIDENTAL = {"id", "instance_uuid", "num_instances", "instance_group"}


@dataclass(eq=False, kw_only=True)
class NovaRequest(SchedulingRequest):
    context: Any
    #: Nova's RequestSpec.
    spec: Any
    #: Its group exists only in the spec, as in a dry run that gives just a policy.
    is_group_new: bool = False
    #: The UUID of the migration, if this is a resize or a cold migration.
    resize: str | None = None
    #: The ports that each server will have on networks that may be routed, once
    #: ``networks.nics.resolve`` has looked them up. A pattern's role states its own.
    nics: tuple[Nic, ...] | None = None
    #: The hold that its server swaps for its claim, during the present attempt.
    hold_taken: str | None = field(default=None, init=False)
    #: What Nova would have asked Placement, if it was stopped from asking.
    queries: Sequence[Query] = ()
    #: For a request that holds a work slot, which it gives up while it waits.
    waiting: Waiting = field(default_factory=lambda: with_no_slot, init=False)
    arrived: float = field(default_factory=time.monotonic, init=False)
    record: DecisionRecord | None = field(default=None, init=False)
    #: Nova's Selection for each chosen host and each alternate.
    selections: Mapping[Option, Any] = field(default_factory=dict, init=False)
    #: The undo of each claim that went unanswered, and so may land at any time.
    unanswered_claims: list[Callable[[str], bool]] = field(
        default_factory=list, init=False
    )

    @classmethod
    def of(
        cls,
        context: Any,
        spec: Any,
        servers: Sequence[str],
        settings: Settings,
        operation: Operation = Operation.BOOT,
        **fields: Any,
    ) -> Self:
        asked = spec.requested_destination if "requested_destination" in spec else None
        zone = spec.availability_zone if "availability_zone" in spec else None
        return cls(
            context=context,
            spec=spec,
            servers=servers,
            operation=operation,
            project=spec.project_id,
            hints=hints_of(spec, settings),
            group=group_of(spec),
            requested_host=asked.host if asked and "host" in asked else None,
            is_pinned_to_zone=bool(zone),
            **fields,
        )

    @cached_property
    def likeness(self) -> str:
        """A digest of the spec, with only the positions of ports for their ids."""
        fields = self.spec.obj_to_primitive()["nova_object.data"]
        kept = {name: fields[name] for name in fields.keys() - _INCIDENTAL}
        text = jsonutils.dumps([_without_changes(kept), self.nics], sort_keys=True)
        ids = request_groups.port_ids(self.spec) + request_groups.requesters(self.spec)
        for position, key in enumerate(ids):
            text = text.replace(f'"{key}"', str(position))
        return hashlib.sha256(text.encode()).hexdigest()


def hints_of(spec: Any, settings: Settings) -> Hints:
    stated = spec.scheduler_hints if "scheduler_hints" in spec else None
    extra_specs = spec.flavor.extra_specs if "extra_specs" in spec.flavor else None
    return hints.of_server(stated or {}, extra_specs or {}, settings.levels)


def group_of(spec: Any) -> str | None:
    group = spec.instance_group if "instance_group" in spec else None
    return group.uuid if group and "uuid" in group else None


def _without_changes(value: Any) -> Any:
    """Drop each object's list of changed fields, which is in no fixed order."""
    if isinstance(value, dict):
        return {
            key: _without_changes(each)
            for key, each in value.items()
            if key != "nova_object.changes"
        }
    if isinstance(value, list | tuple):
        return [_without_changes(each) for each in value]
    return value
