"""An optional limit on how many racks one project may occupy."""

from collections.abc import Iterator

from nova_holistic.constraints.limit_types import constraint_for
from nova_holistic.model.errors import ConfigurationError
from nova_holistic.model.limits import project_limits
from nova_holistic.model.plan import Cause
from nova_holistic.model.plugins import Constraint, ConstraintFamily
from nova_holistic.model.problem import Problem
from nova_holistic.model.settings import Settings


class ProjectRackLimit(ConstraintFamily):
    """``max_domains`` over all of a project's servers, in a group or not."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        level = settings.project_rack_level
        if settings.max_racks_per_project and level not in settings.levels:
            raise ConfigurationError.unknown(
                "project_rack_level", level, settings.levels
            )

    def parts(self, problem: Problem) -> Iterator[Constraint]:
        cause = Cause(
            f"this cloud's {self.settings.project_rack_level} limit per project",
            "Delete servers, or ask the operator.",
        )
        for project, kinds in problem.projects.items():
            for limit in project_limits(
                self.settings, project, problem.project_occupancy
            ):
                yield constraint_for(limit, kinds, cause)
