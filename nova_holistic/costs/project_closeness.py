"""Keep a project's servers near one another."""

from nova_holistic.model.hosts import HOST
from nova_holistic.model.layout import Amount, Layout
from nova_holistic.model.plugins import Cost


class ProjectCloseness(Cost):
    """A server costs its mean distance from the project's existing servers.

    The distance between two servers is the share of levels, hosts aside, at which
    their domains differ.
    """

    def cost(self, layout: Layout) -> Amount:
        levels = [level for level in self.settings.levels if level != HOST]
        terms = []
        for project, kinds in layout.problem.projects.items():
            for level in levels:
                others = layout.problem.project_occupancy(project, level)
                terms += [
                    (1 - others.counts[domain] / others.total) / len(levels) * servers
                    for domain, servers in layout.added(level, kinds).items()
                    if others.total
                ]
        return layout.total(terms)
