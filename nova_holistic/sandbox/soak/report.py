"""Add up the rounds of a soak."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

from nova_holistic.sandbox.soak import checker, coverage
from nova_holistic.sandbox.soak.checker import SoakFinding
from nova_holistic.sandbox.soak.facts import OperationResult

# The least share of the operations with room that must succeed under faults.
GOAL_WITH_FAULTS = 0.95


@dataclasses.dataclass
class Report:
    faults: Counter[str] = dataclasses.field(default_factory=Counter)
    outcomes: list[OperationResult] = dataclasses.field(default_factory=list)
    failed_with_room: list[OperationResult] = dataclasses.field(default_factory=list)
    findings: list[SoakFinding] = dataclasses.field(default_factory=list)
    # For each claim that a fault left and that was freed in time, the seconds it took.
    freed: list[float] = dataclasses.field(default_factory=list)
    # By each of ``coverage.FEATURES``, the successes that tested it.
    covered: Counter[str] = dataclasses.field(default_factory=Counter)

    @property
    def succeeded(self) -> int:
        return sum(outcome.failure is None for outcome in self.outcomes)

    @property
    def had_room(self) -> int:
        return self.succeeded + len(self.failed_with_room)

    @property
    def share(self) -> float:
        return self.succeeded / self.had_room if self.had_room else 1.0

    @property
    def passed(self) -> bool:
        goal = GOAL_WITH_FAULTS if self.faults else 1
        return not self.findings and self.share >= goal

    def as_json(self) -> dict[str, Any]:
        counts = Counter(finding.kind for finding in self.findings)
        failed_first = [outcome for outcome in self.outcomes if outcome.tried]
        return {
            "operations": len(self.outcomes),
            "kinds": _tally(outcome.kind for outcome in self.outcomes),
            "with_named_server": sum(bool(each.relation) for each in self.outcomes),
            "covered": {name: self.covered[name] for name in coverage.FEATURES},
            "failed_on_first_host": len(failed_first),
            "rescheduled": sum(outcome.failure is None for outcome in failed_first),
            "faults": dict(self.faults),
            "had_room": self.had_room,
            "succeeded": self.succeeded,
            "share": round(self.share, 4),
            **{kind: counts[kind] for kind in checker.KINDS},
            "claims_freed": len(self.freed),
            "slowest_freed_seconds": math.ceil(max(self.freed, default=0)),
            "passed": self.passed,
            "findings": [dataclasses.asdict(finding) for finding in self.findings],
            "failed_with_room": [
                {"kind": o.kind, "server": o.server, "reason": o.failure}
                for o in self.failed_with_room
            ],
        }


def _tally(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(names).most_common())
