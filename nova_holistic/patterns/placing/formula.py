"""A constraint with one formula, which both builds MILP rows and checks a plan."""

from collections.abc import Callable, Iterable, Iterator

from nova_holistic.model.layout import Amount, Layout, Placement
from nova_holistic.model.plan import Cause
from nova_holistic.model.plugins import Constraint, Model, Row


class FormulaConstraint(Constraint):
    """On a finished placement the amounts are numbers, so each row is a boolean."""

    def __init__(
        self, cause: Cause | None, formula: Callable[[Layout], Iterable[Row]]
    ) -> None:
        self.cause = cause
        self._formula = formula

    def rows(self, model: Model) -> Iterable[Row]:
        return self._formula(model)

    def violations(self, placement: Placement) -> Iterator[str]:
        if not all(self._formula(placement)):
            yield f"it breaks {self.cause.rule if self.cause else 'one place for each'}"


def servers_of(layout: Layout, role: str, level: str) -> dict[str, Amount]:
    return layout.added(level, {k for k in layout.problem.kinds if k.role == role})
