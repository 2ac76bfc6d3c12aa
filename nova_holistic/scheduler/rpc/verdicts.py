"""One rule as the API reports it: where it came from, and whether it holds."""

from dataclasses import dataclass

UNREADABLE = "The place of a server cannot be read now."
UNSETTLED = "A server is still being built or moved, and may end elsewhere."


@dataclass(frozen=True, kw_only=True)
class RuleVerdict:
    """The fields are those of ``Rule`` in openapi.yaml, and ``for_tenant``."""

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
    #: How it is broken. It names hardware.
    detail: str | None = None

    def as_answer(self) -> dict[str, object]:
        return vars(self) | {
            "for_tenant": self.for_tenant or self.rule,
            "repair": "nova-holistic rebalance --mend" if self.holds is False else None,
        }
