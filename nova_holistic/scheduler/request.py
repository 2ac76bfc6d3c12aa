"""One call to the scheduler, from its arrival to its answer."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from oslo_serialization import jsonutils

from nova_holistic.decision.timings import DecisionRecord
from nova_holistic.model.hints import Hints
from nova_holistic.model.text import some
from nova_holistic.scheduler.compat.nova_internals import Candidates
from nova_holistic.scheduler.patterns.membership import PatternMembership
from nova_holistic.scheduler.placement.query import Query

INTERNAL_ERROR = "The scheduler met an error; there may be room. Ask the operator."
INVALID_HINT = ("invalid hint",)
STILL_BUILDING = (
    "Its rules depend on a server that is still being built or resized, and that may "
    "yet change host. Try again when that has ended."
)

# Nothing that decides where a server may go, given that the group is the same.
_INCIDENTAL = {"id", "instance_uuid", "num_instances", "instance_group"}


@dataclass(frozen=True)
class Answer:
    """Selections for each server, or else the reason that the tenant is given."""

    selections: Sequence[Sequence[Any]] = ()
    fault: str | None = None
    #: For the operator's log alone.
    detail: str = ""
    #: What the metrics put a refusal down to.
    causes: Sequence[str] = ("error",)
    #: If set, decide again when Nova can no longer reschedule one of these servers.
    awaited: Collection[str] = ()


@dataclass(eq=False)
class NovaRequest:
    context: Any
    spec: Any
    servers: Sequence[str]
    hints: Hints
    is_boot: bool
    alternates: int
    #: None once they are too old to use.
    candidates: Candidates | None
    #: In a large cloud, what Nova would have asked Placement.
    queries: Sequence[Query] = ()
    #: It claims nothing. So it takes builds to end where they are, and never waits.
    is_dry_run: bool = False
    #: False once it has waited as long as it may for other servers' builds.
    may_wait: bool = field(default=True, init=False)
    #: If its server has the token of a pattern's hold.
    pattern: PatternMembership | None = field(default=None, init=False)
    arrived: float = field(default_factory=time.monotonic, init=False)
    record: DecisionRecord | None = field(default=None, init=False)
    answer: Answer | None = field(default=None, init=False)
    #: The undo of each claim that went unanswered, and so may land at any time.
    doubts: list[Callable[[str], bool]] = field(default_factory=list, init=False)

    @property
    def group(self) -> str | None:
        return group_of(self.spec)

    @property
    def is_placed(self) -> bool:
        return self.answer is not None and self.answer.fault is None

    @cached_property
    def likeness(self) -> str:
        """Equal for tickets whose servers are interchangeable."""
        fields = self.spec.obj_to_primitive()["nova_object.data"]
        kept = {name: fields[name] for name in fields.keys() - _INCIDENTAL}
        likeness: str = jsonutils.dumps(_without_changes(kept), sort_keys=True)
        return likeness

    def refuse(
        self, fault: str, detail: str = "", causes: Sequence[str] = Answer.causes
    ) -> None:
        self.answer = Answer(fault=fault, detail=detail, causes=causes)

    def wait_for(self, servers: Collection[str]) -> None:
        """Refuse it, unless it may still wait for these servers."""
        self.answer = Answer(
            fault=STILL_BUILDING,
            detail=f"It waited for {some(sorted(servers), 5)}.",
            causes=("unfinished build",),
            awaited=servers if self.may_wait else (),
        )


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
