"""The errors and warnings that hold in a cloud, and how a decision changes them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from nova_holistic.model.facts import Facts, PlacedServer, Presence, ServerProfile
from nova_holistic.policy import algebra
from nova_holistic.policy.algebra import Linear, Quantity, Truth
from nova_holistic.policy.changes import Changes
from nova_holistic.policy.cloud_view import CloudView, ProposedServers, Unmeasured
from nova_holistic.policy.errors import PolicyError
from nova_holistic.policy.evaluation import (
    MAX_STEPS,
    Lookup,
    ResultRow,
    TableEvaluator,
    merge,
    severity,
)
from nova_holistic.policy.planning import picker
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.policy.program import OutputTable, PolicyTable, Values
from nova_holistic.policy.server_cache import (
    OthersNeeded,
    ServerCache,
    SingleServerCache,
)
from nova_holistic.policy.syntax import ERROR, WARNING, Constant, Number


class PolicyRow(NamedTuple):
    """An error or a warning, identified by the columns that placement leaves fixed."""

    output: OutputTable
    key: Values

    @property
    def is_error(self) -> bool:
        return self.output.is_error

    @property
    def weight(self) -> int:
        return self.output.weight

    @property
    def policy(self) -> str:
        return self.output.policy.name

    def text(self, values: Values | None = None) -> str:
        if values is None:
            fixed = dict(zip(self.output.table.fixed, self.key, strict=True))
            values = tuple(map(fixed.get, range(len(self.output.table.columns))))
        shown = (
            "_" if v is None else json.dumps(plain(v), ensure_ascii=False)
            for v in values
        )
        return f"{ERROR if self.is_error else WARNING}({', '.join(shown)})"

    def __str__(self) -> str:
        return f"{self.policy}: {self.text()}"


class CurrentRow(NamedTuple):
    """An error or a warning that holds in the cloud as it is."""

    row: PolicyRow
    values: Values
    #: False if the row depends on a server that has no reading.
    is_certain: bool


class Effect(NamedTuple):
    """Whether a row held before some proposals, and whether it holds after them."""

    row: PolicyRow
    held: bool
    holds: Truth
    #: The severity, for a row that held. It is at least 1 while the row holds, else 0.
    before: Number = 0
    after: Quantity = 0

    @property
    def is_worse(self) -> Truth:
        """Whether the row is new, or more severe."""
        return algebra.above(self.after, self.before) if self.held else self.holds


class RowInputs(NamedTuple):
    """The servers and hosts that were read to derive a row.

    The row can be removed only by moving one of these servers, or by adding a server.
    """

    servers: Sequence[PlacedServer]
    hosts: Sequence[str]


def plain(value: Constant) -> str | int | float:
    return value if isinstance(value, str | int) else round(float(value), 9)


def _merged(rows: Lookup, key: Values, with_severity: bool = False) -> ResultRow:
    return merge(rows.get(key) or [ResultRow((), 0)], with_severity)


class PolicyEvaluator:
    """Evaluates policies over one cloud. It caches facts, and is not thread-safe."""

    def __init__(
        self,
        policy_set: PolicySet,
        facts: Facts | ServerCache,
        unmeasured: Unmeasured = Unmeasured.BUSY,
    ) -> None:
        self.policy_set = policy_set
        self._cache = facts if isinstance(facts, ServerCache) else ServerCache(facts)
        self._unmeasured = unmeasured
        self._view = CloudView(self._cache, (), unmeasured)
        self._fixed = TableEvaluator(self._view)
        self._before = self._evaluator(self._view)
        self._severity_before = self._evaluator(self._view, with_severity=True)
        self._failures: dict[bool | None, PolicyError] = {}
        self._outcomes: dict[Presence, PolicyEvaluator] = {}
        self._dependent: set[ServerProfile] = set()
        self._independent: set[ProposedServers] = set()

    def _evaluator(
        self, view: CloudView, with_severity: bool = False
    ) -> TableEvaluator:
        return TableEvaluator(view, with_severity, self._fixed)

    @cached_property
    def _with_unknown_usage(self) -> TableEvaluator:
        return self._evaluator(CloudView(self._cache, (), Unmeasured.EITHER))

    def expect(self, hosts: Iterable[str]) -> None:
        """Read these hosts' servers in one query, as soon as any host's are needed."""
        self._cache.prefetch_hosts = list(hosts)

    def hosts_read(self) -> Iterable[str]:
        """The hosts of the servers that have been read so far."""
        return self._cache.hosts_found()

    def outcomes(self) -> Iterator["PolicyEvaluator"]:
        """Evaluators in which the moves and claims under way all end, or are undone."""
        for presence in (Presence.LEAVING, Presence.ARRIVING):
            if presence in self._cache.presences:
                if presence not in self._outcomes:
                    cache = ServerCache(self._cache.facts, without=presence)
                    self._outcomes[presence] = PolicyEvaluator(self.policy_set, cache)
                yield self._outcomes[presence]

    def depends_on_others(self, proposal: ProposedServers) -> bool:
        """Whether the errors that the proposal would cause depend on other servers.

        If they do on one host, they are assumed to do so on every host.
        """
        server = proposal.server
        if server not in self._dependent and proposal not in self._independent:
            try:
                cache = SingleServerCache(self._cache, server.id)
                PolicyEvaluator(self.policy_set, cache).effects([proposal], errors=True)
            except OthersNeeded:
                self._dependent.add(server)
            else:
                self._independent.add(proposal)
        return server in self._dependent

    def table(self, table: PolicyTable) -> list[Values]:
        self._before.reset_steps()
        return [found.values for found in self._before.rows(table)]

    def rows(self) -> list[CurrentRow]:
        """Every error and warning that holds, the errors first."""
        current = []
        for output in sorted(self.policy_set.outputs, key=lambda o: not o.is_error):
            table, key_of = output.table, picker(output.table.fixed)
            rows = {key_of(values): values for values in self.table(table)}
            certain = self.certain([PolicyRow(output, key) for key in rows])
            current += [
                CurrentRow(row := PolicyRow(output, key), values, row in certain)
                for key, values in rows.items()
            ]
        return current

    def certain(self, rows: Sequence[PolicyRow]) -> set[PolicyRow]:
        """The rows that hold whatever the servers without a reading use."""
        uses_meters = self.policy_set.needs.meters
        evaluator = self._with_unknown_usage if uses_meters else self._before
        keys = defaultdict(list)
        for row in rows:
            keys[row.output].append(row.key)
        certain = set()
        for output, each in keys.items():
            evaluator.reset_steps()
            found = evaluator.lookup(output.table, output.table.fixed, each)
            certain |= {
                PolicyRow(output, k) for k in each if _merged(found, k).truth == 1
            }
        return certain

    def inputs_of(self, row: PolicyRow) -> RowInputs:
        view, table = CloudView(self._cache), row.output.table
        self._evaluator(view).lookup(table, table.fixed, [row.key])
        hosts = [*view.hosts_seen, *(each.host for each in view.seen)]
        return RowInputs(list(view.seen), list(dict.fromkeys(hosts)))

    def effects(
        self,
        proposals: Sequence[ProposedServers],
        errors: bool | None = None,
        max_steps: int = MAX_STEPS,
    ) -> list[Effect]:
        """The effects on the rows that may change.

        ``errors`` is True for errors only, False for warnings only, None for both.
        """
        if failure := self._failures.get(errors):
            raise failure
        by_scope = defaultdict(list)
        for output in self.policy_set.outputs:
            is_wanted = errors in (None, output.is_error)
            if is_wanted and output.table.depends_on_placement:
                by_scope[output.policy.scope].append(output)
        try:
            return [
                effect
                for scope, outputs in by_scope.items()
                if (covered := [p for p in proposals if scope.covers(p.server)])
                for effect in self._effects(covered, outputs, max_steps)
            ]
        except PolicyError as error:
            # Remember the failure: a decision asks once per host, and each is as slow.
            if not any(isinstance(each.amount, Linear) for each in proposals):
                self._failures[errors] = error
            raise

    def _effects(
        self,
        proposals: Sequence[ProposedServers],
        outputs: Sequence[OutputTable],
        max_steps: int,
    ) -> Iterator[Effect]:
        view = CloudView(self._cache, proposals, self._unmeasured)
        after = self._evaluator(view)
        severity_after = self._evaluator(view, with_severity=True)
        after.max_steps = severity_after.max_steps = max_steps
        changes = Changes(self._before, after)
        for output in outputs:
            for each in (self._before, self._severity_before, after, severity_after):
                each.reset_steps()
            table, fixed = output.table, output.table.fixed
            keys = changes.keys(table)
            old = self._before.lookup(table, fixed, keys)
            new = after.lookup(table, fixed, [k for k in keys if not old.get(k)])
            for key in keys:
                if not old.get(key) and (holds := _merged(new, key).truth):
                    yield Effect(PolicyRow(output, key), False, holds)
            if held := [key for key in keys if old.get(key)]:
                old = self._severity_before.lookup(table, fixed, held)
                new = severity_after.lookup(table, fixed, held)
                for key in held:
                    was = severity(_merged(old, key, True))
                    found = _merged(new, key, True)
                    assert not isinstance(was, Linear)
                    yield Effect(
                        PolicyRow(output, key), True, found.truth, was, severity(found)
                    )

    def violations(
        self, proposals: Sequence[ProposedServers]
    ) -> Iterator[tuple[PolicyRow, Truth]]:
        """The errors that the proposals may add or worsen, each with its condition."""
        for effect in self.effects(proposals, errors=True):
            if is_worse := effect.is_worse:
                yield effect.row, is_worse
