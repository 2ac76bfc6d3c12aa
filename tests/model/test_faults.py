"""The advice in a refusal that names several rules."""

import pytest

from nova_holistic.model.faults import describe
from nova_holistic.model.plan import Cause, Refusal, Verdict
from nova_holistic.model.plugins import Constraint
from nova_holistic.policy.plugins import Errors

TENANTS = Cause("holistic:rack=spread", "Try fewer servers.")


@pytest.mark.parametrize(
    ("other", "advice"),
    [
        (Cause("holistic:size", "Try a smaller size."), "Loosen one of them."),
        (Constraint.cause, "Loosen one of them, or ask the operator."),
        (Errors.cause, "Loosen one of them, or ask the operator."),
    ],
    ids=["the tenant's rule", "a plugin", "a policy"],
)
def test_a_tenant_is_sent_to_the_operator_only_for_the_operators_rules(other, advice):
    fault = describe(Refusal(Verdict.RULE, (TENANTS, other)))
    assert (
        fault == f"Cannot satisfy {TENANTS.rule} together with {other.rule}. {advice}"
    )
