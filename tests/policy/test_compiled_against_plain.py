"""For random policies and clouds, the MILP and plain evaluation agree everywhere."""

import dataclasses
import itertools
from collections import Counter

import highspy
import pytest

from nova_holistic.model.facts import ServerProfile
from nova_holistic.policy import algebra
from nova_holistic.policy.cloud_view import ProposedServers
from nova_holistic.policy.evaluator import PolicyEvaluator
from nova_holistic.policy.linearising import ModelWriter
from nova_holistic.snapshot.cloud import Server
from tests.policy.generator import HOSTS, Generator
from tests.policy.helpers import facts, policy_set

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("any_join")]

NEW = ServerProfile(project="red", resources={"MEMORY_MB": 2})


class Highs:
    """A model that is solved again and again with its placement fixed."""

    def __init__(self):
        self.solver = highspy.Highs()
        self.solver.silent()
        self.impossible = False

    def number(self, low, high):
        return self.solver.addIntegral(low, high)

    def total(self, amounts):
        return sum(amounts, highspy.highs_linear_expression())

    def require(self, row):
        if isinstance(row, bool):
            self.impossible |= not row
        else:
            self.solver.addConstr(row)

    def fix(self, unknowns, values):
        for unknown, value in zip(unknowns, values, strict=True):
            self.solver.changeColBounds(unknown.index, value, value)

    def least(self, amount=0):
        """None if the model is infeasible."""
        self.solver.minimize(self.total([amount]))
        if self.impossible or "Optimal" not in str(self.solver.getModelStatus()):
            return None
        return round(self.solver.getObjectiveValue(), 4)


class Case:
    """Up to two new servers arrive, and one that is there may move."""

    def __init__(self, seed):
        generator = Generator(seed)
        self.text, self.cloud = "\n".join(generator.ours), generator.cloud()
        self.rules = policy_set(self.text)
        self.mover = self.cloud.servers["s0"]
        self.others = [host for host in HOSTS if host != self.mover.host]
        self.places = [(NEW, host, 2) for host in generator.random.sample(HOSTS, 2)]
        self.places += [(self.cloud.profile(self.mover), h, 1) for h in self.others]

    def placements(self):
        for amounts in itertools.product(*(range(p[2] + 1) for p in self.places)):
            if sum(amounts[:2]) <= 2 and sum(amounts[2:]) <= 1:
                yield amounts

    def plain(self, amounts):
        chosen = zip(self.places, amounts, strict=True)
        proposals = [ProposedServers(who, host, n) for (who, host, _), n in chosen if n]
        return PolicyEvaluator(self.rules, self.cloud).effects(proposals)

    def compiled(self):
        milp = Highs()
        handles = [milp.number(0, most) for _, _, most in self.places]
        proposals = [
            ProposedServers(who, host, algebra.unknown("x", most, handle))
            for (who, host, most), handle in zip(self.places, handles, strict=True)
        ]
        return milp, handles, PolicyEvaluator(self.rules, self.cloud).effects(proposals)

    def afterwards(self, amounts):
        """The cloud with the placement made."""
        servers = [dataclasses.replace(each) for each in self.cloud.servers.values()]
        for (who, host, _), amount in zip(self.places, amounts, strict=True):
            if who.id and amount:
                servers[0].host = host
            elif not who.id:
                like = {"project": NEW.project, "resources": NEW.resources}
                ids = (f"new.{nth + 1}@{host}" for nth in range(amount))
                servers += [Server("", each, host, **like) for each in ids]
        return facts(HOSTS, servers)


def score(effects):
    """It is the same for two placements only by chance, unless all rows agree."""
    return algebra.total(
        (hash(effect.row.key) % 89 + 1)
        * (
            effect.row.weight * (effect.holds - effect.held)
            + effect.after
            - effect.before
        )
        for effect in effects
    )


@pytest.mark.parametrize("batch", range(4))
def test_the_model_allows_and_prices_each_placement_as_evaluation_does(batch):
    outcomes = Counter()
    for seed in range(batch * 25, (batch + 1) * 25):
        case = Case(seed)
        hard, hard_handles, effects = case.compiled()
        writer = ModelWriter(hard)
        for effect in effects:
            if effect.row.is_error:
                writer.forbid(effect.is_worse)
        soft, soft_handles, effects = case.compiled()
        price = ModelWriter(soft).amount(score(effects))

        for amounts in case.placements():
            why = (seed, amounts, case.text)
            effects = case.plain(amounts)
            is_allowed = not any(e.is_worse for e in effects if e.row.is_error)
            hard.fix(hard_handles, amounts)
            assert (hard.least() is not None) == is_allowed, why
            soft.fix(soft_handles, amounts)
            # From both sides, or an unknown could be left slack.
            expected = round(float(score(effects)), 4)
            assert soft.least(price) == -soft.least(-1 * price) == expected, why
            outcomes[is_allowed] += 1
    assert min(outcomes[True], outcomes[False]) > 40


def test_reading_only_around_the_arrivals_misses_no_change():
    changes = 0
    for seed in range(150):
        case = Case(seed)
        before = {each.row for each in PolicyEvaluator(case.rules, case.cloud).rows()}
        for amounts in case.placements():
            evaluator = PolicyEvaluator(case.rules, case.afterwards(amounts))
            after = {each.row for each in evaluator.rows()}
            changed = {e.row for e in case.plain(amounts) if e.holds != e.held}
            assert changed == before ^ after, (seed, amounts, case.text)
            changes += len(changed)
    assert changes > 1000
