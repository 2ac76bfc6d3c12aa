"""Plain evaluation gives the rows that an independent Datalog engine does."""

import clingo
import pytest

from nova_holistic.policy.evaluator import PolicyEvaluator
from tests.policy.generator import HOSTS, Generator
from tests.policy.helpers import policy_set

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("any_join")]


def as_clingo(cloud):
    lines = [f'host("{h}"). rack("{h}", "{h[:2]}").' for h in HOSTS]
    used = dict.fromkeys(HOSTS, 0)
    for each in cloud.servers.values():
        size = each.resources["MEMORY_MB"]
        used[each.host] += each.usage.get("memory", size)
        lines += [
            f'servers("{each.name}", "{each.host}", "{each.project}").',
            f'held("{each.name}", "{each.host}", {size}). project("{each.project}").',
        ]
    return lines + [f'used("{host}", {amount}).' for host, amount in used.items()]


def clingo_rows(lines):
    control = clingo.Control(["--warn=none"])
    control.add("\n".join(lines))
    control.ground()
    with control.solve(yield_=True) as models:
        return {
            (atom.name, *map(value, atom.arguments))
            for atom in next(iter(models)).symbols(atoms=True)
        }


def value(symbol):
    return symbol.number if symbol.type == clingo.SymbolType.Number else symbol.string


@pytest.mark.parametrize("batch", range(4))
def test_every_table_has_the_rows_that_clingo_finds(batch):
    rows = 0
    for seed in range(batch * 200, (batch + 1) * 200):
        generator = Generator(seed)
        text, cloud = "\n".join(generator.ours), generator.cloud()
        rules = policy_set(text)
        expected = clingo_rows(generator.theirs + as_clingo(cloud))
        for name, table in rules.tables.items():
            name = name.removeprefix("p:").partition("/")[0]
            found = {(name, *row) for row in PolicyEvaluator(rules, cloud).table(table)}
            assert found == {row for row in expected if row[0] == name}, (seed, text)
            rows += len(found)
    assert rows > 500
