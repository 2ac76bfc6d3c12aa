"""Which errors and warnings stand in a cloud, and what a decision would do to them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from nova_holistic.model.facts import Facts, PlacedServer, Presence, ServerProfile
from nova_holistic.policy import algebra
from nova_holistic.policy.algebra import Linear, Quantity, Truth
from nova_holistic.policy.census import OthersNeeded, ServerCache, SingleServerCache
from nova_holistic.policy.changes import Changes
from nova_holistic.policy.errors import PolicyError
from nova_holistic.policy.evaluation import (
    MOST_STEPS,
    Evaluator,
    Found,
    Lookup,
    merge,
    severity,
)
from nova_holistic.policy.planning import picker
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.policy.program import Table, Values, Verdict
from nova_holistic.policy.syntax import ERROR, WARNING, Constant, Number
from nova_holistic.policy.world import Arrival, Unmeasured, World


class PolicyRow(NamedTuple):
    """An error or a warning, by its columns that do not depend on placement."""

    verdict: Verdict
    key: Values

    @property
    def is_error(self) -> bool:
        return self.verdict.is_error

    @property
    def weight(self) -> int:
        return self.verdict.weight

    @property
    def policy(self) -> str:
        return self.verdict.policy.name

    def text(self, values: Values | None = None) -> str:
        if values is None:
            fixed = dict(zip(self.verdict.table.fixed, self.key, strict=True))
            values = tuple(map(fixed.get, range(len(self.verdict.table.columns))))
        shown = (
            "_" if v is None else json.dumps(plain(v), ensure_ascii=False)
            for v in values
        )
        return f"{ERROR if self.is_error else WARNING}({', '.join(shown)})"

    def __str__(self) -> str:
        return f"{self.policy}: {self.text()}"


class CurrentRow(NamedTuple):
    row: PolicyRow
    values: Values
    #: False if it might not hold, were the missing readings known.
    is_certain: bool


class Effect(NamedTuple):
    row: PolicyRow
    held: bool
    holds: Truth
    #: Its severity, if it held. It is at least 1 while the row holds, and else 0.
    before: Number = 0
    after: Quantity = 0

    @property
    def is_worse(self) -> Truth:
        """Whether the row is new, or more severe."""
        return algebra.above(self.after, self.before) if self.held else self.holds


class Grounds(NamedTuple):
    """What was read to find a row. Only a change to these, or an arrival, mends it."""

    residents: Sequence[PlacedServer]
    hosts: Sequence[str]


def plain(value: Constant) -> str | int | float:
    return value if isinstance(value, str | int) else round(float(value), 9)


def _whole(rows: Lookup, key: Values, grading: bool = False) -> Found:
    return merge(rows.get(key) or [Found((), 0)], grading)


class PolicyEvaluator:
    """For one thread, and for as long as the facts stay as they are."""

    def __init__(
        self,
        policy_set: PolicySet,
        facts: Facts | ServerCache,
        unmeasured: Unmeasured = Unmeasured.BUSY,
    ) -> None:
        self.policy_set = policy_set
        self._census = facts if isinstance(facts, ServerCache) else ServerCache(facts)
        self._unmeasured = unmeasured
        self._world = World(self._census, (), unmeasured)
        self._fixed = Evaluator(self._world)
        self._before = self._evaluator(self._world)
        self._graded = self._evaluator(self._world, grading=True)
        self._failures: dict[bool | None, PolicyError] = {}
        self._outcomes: dict[Presence, PolicyEvaluator] = {}
        self._dependent: set[ServerProfile] = set()
        self._independent: set[Arrival] = set()

    def _evaluator(self, world: World, grading: bool = False) -> Evaluator:
        return Evaluator(world, grading, self._fixed)

    @cached_property
    def _doubting(self) -> Evaluator:
        return self._evaluator(World(self._census, (), Unmeasured.EITHER))

    def expect(self, hosts: Iterable[str]) -> None:
        """Have these hosts' servers read at once, if any host's are."""
        self._census.likely = list(hosts)

    def outcomes(self) -> Iterator["PolicyEvaluator"]:
        """Should the moves and claims read so far all be completed, or all undone."""
        for presence in (Presence.LEAVING, Presence.COMING):
            if presence in self._census.tenures:
                if presence not in self._outcomes:
                    census = ServerCache(self._census.facts, without=presence)
                    self._outcomes[presence] = PolicyEvaluator(self.policy_set, census)
                yield self._outcomes[presence]

    def depends_on_others(self, arrival: Arrival) -> bool:
        """Whether other servers may have a say in the errors that it would make.

        If they have on one host, they are taken to have on all.
        """
        server = arrival.server
        if server not in self._dependent and arrival not in self._independent:
            try:
                census = SingleServerCache(self._census, server.id)
                PolicyEvaluator(self.policy_set, census).effects([arrival], errors=True)
            except OthersNeeded:
                self._dependent.add(server)
            else:
                self._independent.add(arrival)
        return server in self._dependent

    def table(self, table: Table) -> list[Values]:
        self._before.begin()
        return [found.values for found in self._before.rows(table)]

    def rows(self) -> list[CurrentRow]:
        """Every error and warning that stands, the errors first."""
        standing = []
        for verdict in sorted(self.policy_set.verdicts, key=lambda v: not v.is_error):
            table, key_of = verdict.table, picker(verdict.table.fixed)
            rows = {key_of(values): values for values in self.table(table)}
            certain = self.certain([PolicyRow(verdict, key) for key in rows])
            standing += [
                CurrentRow(row := PolicyRow(verdict, key), values, row in certain)
                for key, values in rows.items()
            ]
        return standing

    def certain(self, rows: Sequence[PolicyRow]) -> set[PolicyRow]:
        """Those that hold whatever the servers without a reading use."""
        doubts = self.policy_set.needs.meters
        evaluator = self._doubting if doubts else self._before
        keys = defaultdict(list)
        for row in rows:
            keys[row.verdict].append(row.key)
        certain = set()
        for verdict, each in keys.items():
            evaluator.begin()
            found = evaluator.lookup(verdict.table, verdict.table.fixed, each)
            certain |= {
                PolicyRow(verdict, k) for k in each if _whole(found, k).truth == 1
            }
        return certain

    def grounds(self, row: PolicyRow) -> Grounds:
        world, table = World(self._census), row.verdict.table
        self._evaluator(world).lookup(table, table.fixed, [row.key])
        hosts = [*world.hosts_seen, *(each.host for each in world.seen)]
        return Grounds(list(world.seen), list(dict.fromkeys(hosts)))

    def effects(
        self,
        arrivals: Sequence[Arrival],
        errors: bool | None = None,
        most_steps: int = MOST_STEPS,
    ) -> list[Effect]:
        """On the rows that may change: of errors, of warnings, or by default, both."""
        if failure := self._failures.get(errors):
            raise failure
        by_scope = defaultdict(list)
        for verdict in self.policy_set.verdicts:
            if verdict.table.moves and errors in (None, verdict.is_error):
                by_scope[verdict.policy.scope].append(verdict)
        try:
            return [
                effect
                for scope, verdicts in by_scope.items()
                if (bound := [each for each in arrivals if scope.covers(each.server)])
                for effect in self._effects(bound, verdicts, most_steps)
            ]
        except PolicyError as error:
            # A decision asks once for each host, and each would fail as slowly.
            if not any(isinstance(each.amount, Linear) for each in arrivals):
                self._failures[errors] = error
            raise

    def _effects(
        self, arrivals: Sequence[Arrival], verdicts: Sequence[Verdict], most_steps: int
    ) -> Iterator[Effect]:
        world = World(self._census, arrivals, self._unmeasured)
        after, graded = self._evaluator(world), self._evaluator(world, grading=True)
        after.most_steps = graded.most_steps = most_steps
        changes = Changes(self._before, after)
        for verdict in verdicts:
            for evaluator in (self._before, self._graded, after, graded):
                evaluator.begin()
            table, fixed = verdict.table, verdict.table.fixed
            keys = changes.keys(table)
            then = self._before.lookup(table, fixed, keys)
            now = after.lookup(table, fixed, [k for k in keys if not then.get(k)])
            for key in keys:
                if not then.get(key) and (holds := _whole(now, key).truth):
                    yield Effect(PolicyRow(verdict, key), False, holds)
            if held := [key for key in keys if then.get(key)]:
                then = self._graded.lookup(table, fixed, held)
                now = graded.lookup(table, fixed, held)
                for key in held:
                    was, found = (
                        severity(_whole(then, key, True)),
                        _whole(now, key, True),
                    )
                    assert not isinstance(was, Linear)
                    yield Effect(
                        PolicyRow(verdict, key), True, found.truth, was, severity(found)
                    )

    def violations(
        self, arrivals: Sequence[Arrival]
    ) -> Iterator[tuple[PolicyRow, Truth]]:
        """The errors that the arrivals may add or worsen, each with whether they do."""
        for effect in self.effects(arrivals, errors=True):
            if is_worse := effect.is_worse:
                yield effect.row, is_worse
