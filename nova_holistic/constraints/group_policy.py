"""Nova's own server group policies."""

from collections.abc import Iterator

from nova_holistic.constraints.limit_types import constraint_for
from nova_holistic.model.plan import Cause
from nova_holistic.model.plugins import Constraint, ConstraintFamily
from nova_holistic.model.problem import Problem
from nova_holistic.model.rules import Mode

_CAUSES = {
    Mode.AFFINITY: Cause(
        "the group's affinity policy",
        "Try fewer or smaller servers, or a soft-affinity group.",
    ),
    Mode.ANTI_AFFINITY: Cause(
        "the group's anti-affinity policy",
        "Try fewer servers, a soft-anti-affinity group or a higher "
        "max_server_per_host.",
    ),
}


class GroupPolicy(ConstraintFamily):
    """Nova's two hard policies. The ``wishes`` cost handles the soft ones."""

    def parts(self, problem: Problem) -> Iterator[Constraint]:
        for group, kinds in problem.groups.items():
            for limit in group.limits:
                if not limit.rule:
                    yield constraint_for(limit, kinds, _CAUSES[group.policy])
