"""One rule as the API reports it: where it came from, and whether it holds."""

from dataclasses import dataclass, replace
from typing import Self

UNREADABLE = "The place of a server cannot be read now."
UNSETTLED = "A server is still being built or moved, and may end elsewhere."
UNLABELLED = "A server is on a host that is not labelled at this level."


@dataclass(frozen=True, kw_only=True)
class RuleVerdict:
    """The fields are those of ``Rule`` in openapi.yaml, and what a tenant is shown."""

    rule: str
    #: The rule without names or an operator's numbers. None if it has neither.
    for_tenant: str | None = None
    level: str
    source: str
    #: The server that states it.
    server: str | None = None
    hard: bool = True
    holds: bool | None = None
    #: Why ``holds`` is None for a hard rule. It is for tenants too.
    note: str | None = None
    #: At least so many servers must move to mend it.
    moves: int | None = None
    #: Whether a tenant could work out an operator's number from ``moves``.
    has_secret_number: bool = False
    #: How it is broken. It names hardware.
    detail: str | None = None
    #: Whether the rebalancer moves servers for its sake.
    can_be_mended: bool = True

    def kept(self) -> Self:
        return replace(self, holds=True, moves=0)

    def broken(self, detail: str | None, moves: int | None) -> Self:
        return replace(self, holds=False, moves=moves, detail=detail)

    def as_answer(self) -> dict[str, object]:
        is_mendable = self.holds is False and self.can_be_mended
        return vars(self) | {
            "for_tenant": self.for_tenant or self.rule,
            "repair": "nova-holistic rebalance --mend" if is_mendable else None,
        }
