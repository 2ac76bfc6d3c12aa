"""The operator's Datalog policies, in one attempt."""

from collections.abc import Iterable
from itertools import islice

from nova_holistic.decision.ports import PolicyFacts
from nova_holistic.model.facts import Unreadable
from nova_holistic.model.plan import Plan, Refusal
from nova_holistic.model.problem import Kind
from nova_holistic.policy.cloud_view import ProposedServers
from nova_holistic.policy.evaluator import PolicyEvaluator
from nova_holistic.policy.plugins import Errors, adds_warnings

#: How often policies may have a large cloud searched further.
_TRIES_FOR_WARNINGS, _TRIES_FOR_ERRORS = 1, 2
#: How many hosts the log gives as examples of what a policy forbids.
_MOST_DETAILED = 3


class PolicyCheck:
    def __init__(self, source: PolicyFacts, exact: bool) -> None:
        self._source = source
        self._policy_set = source.policy_set
        self._tries = 0
        self._read(exact)

    def _read(self, exact: bool) -> None:
        self._facts = self._source.read(exact)
        self._evaluator = self._source.evaluator(self._facts)

    def evaluator(self, kinds: Iterable[Kind]) -> PolicyEvaluator:
        self._evaluator.expect({o.host.name for kind in kinds for o in kind.options})
        return self._evaluator

    def evaluator_after_claim(self) -> PolicyEvaluator | None:
        """For verification. It sees every claim that has been made by now."""
        if not self._policy_set.forbids:
            return None
        return self._source.evaluator(self._source.read(exact=True))

    def make_exact(self) -> bool:
        """Stop skipping claims. Returns whether that can change a refusal."""
        if not (
            self._policy_set.forbids and self._source.has_skipped_claims(self._facts)
        ):
            return False
        self._read(exact=True)
        return True

    def leads(self, plan: Plan) -> list[str] | None:
        """The hosts that policies point to, if they make a wider search worthwhile."""
        if any(Errors.cause in refusal.causes for refusal in plan.refused.values()):
            most = _TRIES_FOR_ERRORS
        else:
            most = _TRIES_FOR_WARNINGS if adds_warnings(self._evaluator, plan) else 0
        if self._tries >= most:
            return None
        self._tries += 1
        return [*self._policy_set.strings, *self._evaluator.hosts_read()]

    def detail(self, refusal: Refusal, kind: Kind) -> str:
        """For the operator: which error one server would cause on some hosts."""
        if Errors.cause not in refusal.causes:
            return ""
        hosts = dict.fromkeys(option.host.name for option in kind.options)
        try:
            return "".join(
                f" On {host} it would add or worsen {row}."
                for host in list(hosts)[:_MOST_DETAILED]
                for row, _ in islice(
                    self._evaluator.violations([ProposedServers(kind.profile, host)]), 1
                )
            )
        except Unreadable as error:
            return f" The policies cannot be checked: {error}."
