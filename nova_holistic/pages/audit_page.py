"""The audit as a page."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from nova_holistic.audit.checks import Audit
from nova_holistic.capacity.flavor_counts import CapacityReport
from nova_holistic.capacity.survival import Survival
from nova_holistic.pages import rendering
from nova_holistic.pages.host_map import HostMap
from nova_holistic.snapshot import omissions
from nova_holistic.snapshot.cloud import Node


def render(
    audit: Audit,
    level: str,
    domains: Sequence[Survival],
    capacity: CapacityReport | None,
) -> str:
    """``domains`` are those of ``level``."""
    state = audit.state
    checks: dict[str, set[str]] = defaultdict(set)
    for finding in audit.findings:
        for name in finding.hosts:
            checks[name].add(finding.check)

    def describe(node: Node) -> tuple[float, str, list[str]]:
        found = sorted(checks[node.name])
        return node.fill(audit.usage[node]), "found" if found else "", found

    # A hand-written file may give the project only for the members.
    projects = {
        key: group.project or next((each.project for each in state.members[key]), "")
        for key, group in state.groups.items()
    }
    at_risk = [each for each in domains if not each.survives]
    left_out = omissions.left_out(state.cloud, state.row)
    return rendering.render(
        "audit.html",
        audit=audit,
        level=audit.level,
        counts=Counter(finding.check for finding in audit.findings),
        zones=HostMap(state, audit.level).tiles(describe),
        servers=len(state.row),
        projects=projects,
        lost_level=level,
        domains=len(domains),
        at_risk=at_risk,
        capacity=capacity.counts if capacity else (),
        left_out=list(
            dict.fromkeys([*left_out, *(capacity.left_out if capacity else ())])
        ),
    )
