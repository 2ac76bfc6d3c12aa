"""The three ways in which a cycle can answer a request."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from nova_holistic.model.plan import Assignment, Refusal
from nova_holistic.model.problem import Binding
from nova_holistic.model.rules import Rule
from nova_holistic.model.text import some

INTERNAL_ERROR = "The scheduler met an error; there may be room. Ask the operator."
INVALID_HINT = "invalid hint"
STILL_BUILDING = (
    "Its rules depend on a server that is still being built or resized, and that may "
    "yet change host. Try again when that has ended."
)


@dataclass(frozen=True)
class Placed:
    #: One for each server of the request, in order.
    assignments: Sequence[Assignment]
    #: For the operator's log.
    detail: str
    #: The hard rules that the operator's options allowed to give way.
    relaxed: Sequence[Rule | Binding] = ()


@dataclass(frozen=True)
class Deferred:
    """Decide again when Nova can no longer reschedule one of these servers."""

    servers: frozenset[str]


@dataclass(frozen=True)
class Refused:
    """The answer to the caller. A ``Refusal`` is the solver's finding behind it."""

    #: For the tenant, so it names no hardware.
    reason: str
    #: For the operator's log.
    detail: str = ""
    #: The values of the ``rule`` label in the metrics.
    labels: Sequence[str] = ("error",)
    #: None unless the request got as far as the solver.
    refusal: Refusal | None = None

    @classmethod
    def invalid_hint(cls, reason: object) -> Self:
        return cls(str(reason), labels=(INVALID_HINT,))

    @classmethod
    def after_waiting(cls, deferred: Deferred) -> Self:
        detail = f"It waited for {some(sorted(deferred.servers), 5)}."
        return cls(STILL_BUILDING, detail, ("unfinished build",))


Outcome = Placed | Deferred | Refused
