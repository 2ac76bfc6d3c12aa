from nova_holistic.plugin import Cause, Constraint, Cost


class NoMaintenance(Constraint):
    """No server goes to a host in an aggregate with ``maintenance=planned``."""

    cause = Cause("this cloud's maintenance plan", "Try again tomorrow.")

    def rows(self, model):
        yield model.total(slot.servers for slot in self._doomed(model)) == 0

    def violations(self, placement):
        for slot in self._doomed(placement):
            yield f"{slot.host.name} is due for maintenance"

    def _doomed(self, layout):
        for slot in layout.slots:
            if "planned" in slot.host.properties.get("maintenance", ()):
                yield slot


class Electricity(Cost):
    """Each server costs 1, except in an aggregate with ``tariff=cheap``."""

    def cost(self, layout):
        return layout.total(
            slot.servers
            for slot in layout.slots
            if "cheap" not in slot.host.properties.get("tariff", ())
        )
