"""The linear rows that policies become, for people to read."""

from collections.abc import Iterator, Sequence

from nova_holistic.model.errors import InputError
from nova_holistic.model.facts import Facts, ServerProfile
from nova_holistic.policy import algebra
from nova_holistic.policy.algebra import Linear, Quantity, Unknown
from nova_holistic.policy.cloud_view import ProposedServers
from nova_holistic.policy.evaluator import PolicyEvaluator, plain
from nova_holistic.policy.linearising import Lineariser
from nova_holistic.policy.policy_set import PolicySet

MAX_UNKNOWNS = 10_000


def listing(
    policy_set: PolicySet, facts: Facts, servers: Sequence[ServerProfile]
) -> Iterator[str]:
    hosts = list(facts.host_names())
    if len(servers) * len(hosts) > MAX_UNKNOWNS:
        raise InputError(
            f"{len(servers):,} servers on {len(hosts):,} hosts make more than "
            f"{MAX_UNKNOWNS:,} unknowns; name fewer with --server"
        )
    proposals = [
        ProposedServers(server, host, algebra.unknown(f"x[{server.name},{host}]"))
        for server in servers
        for host in hosts
    ]
    yield "\\ x[server,host] is 1 if the server goes there. b is 0 or 1; n is whole."
    yield "\\ Built in, and not shown: one host for each server, and capacity."
    lineariser, counted = Lineariser(), []
    for effect in PolicyEvaluator(policy_set, facts).effects(proposals):
        if effect.row.is_error:
            lineariser.forbid(effect.is_worse)
            title = "may not get worse" if effect.held else "is forbidden"
        else:
            holds = lineariser.state(effect.holds)
            counted.append(effect.row.weight * holds)
            title = f"= {_sum(holds)}"
        yield from ("", f"\\ {effect.row} {title}")
        yield from map(_row, lineariser.rows)
        lineariser.rows.clear()
    yield from ("", f"minimise {_sum(algebra.total(counted))}")


def _row(row: Quantity) -> str:
    constant = row.constant if isinstance(row, Linear) else row
    return f"{_sum(row - constant)} <= {_sum(-constant)}"


def _sum(value: Quantity) -> str:
    if not isinstance(value, Linear):
        return str(plain(value))
    words = []
    for unknown, weight in value.terms.items():
        assert isinstance(unknown, Unknown)
        size = "" if weight in (1, -1) else f"{plain(max(weight, -weight))} "
        words.append(f"{'-' if weight < 0 else '+'} {size}{unknown.name}")
    if constant := value.constant:
        words.append(
            f"{'-' if constant < 0 else '+'} {plain(max(constant, -constant))}"
        )
    return " ".join(words).removeprefix("+ ")
