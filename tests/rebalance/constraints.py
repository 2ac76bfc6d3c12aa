"""A third party's constraints, which ``test_scheduler_agreement`` installs."""

from nova_holistic.plugin import Constraint


class Certified(Constraint):
    """A server goes only to a host that is certified for its project."""

    def rows(self, model):
        yield model.total(slot.servers for slot in self._refused(model)) == 0

    def violations(self, placement):
        return [f"{slot.host.name} is refused" for slot in self._refused(placement)]

    def _refused(self, layout):
        return [s for s in layout.slots if not self.allows(layout.problem, s)]

    def allows(self, problem, slot):
        return slot.kind.project in slot.host.properties.get("certified", ())


class Alone(Certified):
    """A server goes only to a host that has no other server of its project."""

    def allows(self, problem, slot):
        others = problem.project_servers(slot.kind.project)
        return all(each.host.name != slot.host.name for each in others)
