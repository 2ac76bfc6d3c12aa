"""Resolving the table names of policies, and the checks that span several rules."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import networkx

from nova_holistic.model.facts import METERS
from nova_holistic.model.text import quoted
from nova_holistic.model.typos import nearest
from nova_holistic.policy import builtins
from nova_holistic.policy.evaluation import TableEvaluator
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.policy.program import (
    CompiledRule,
    DerivedTable,
    Match,
    OutputTable,
    PolicyTable,
)
from nova_holistic.policy.rules import arguments, compile_rule
from nova_holistic.policy.syntax import (
    ERROR,
    EVERYONE,
    WARNING,
    Atom,
    Clause,
    Declaration,
    Policy,
    PolicyScope,
    Variable,
    parts,
)
from nova_holistic.policy.tables import CLOUD_TABLES, CloudTable, ServerTable

MAX_LAYERS = 40
MAX_WEIGHT = 1_000_000

_BUILTINS = (*builtins.COMPARISONS, *builtins.FUNCTIONS)


class _Definition(NamedTuple):
    policy: Policy
    clause: Clause


def link(policies: Sequence[Policy]) -> PolicySet:
    return _Linker(policies).link()


def prefix(policy: str) -> str:
    """The prefix by which other policies refer to a policy's tables."""
    return policy.replace("-", "_")


def _refuse_modal(atom: Atom) -> None:
    if atom.modal == "execute":
        raise atom.position.fault(
            "execute is not supported: a policy states error and warning rows, and "
            "nova-holistic rebalance acts on them"
        )
    if atom.modal:
        raise atom.position.fault(f"{quoted(atom.modal)}[...] is not supported")


class _Linker:
    def __init__(self, policies: Sequence[Policy]) -> None:
        self._policies = policies
        self._tables: dict[str, DerivedTable] = {}
        self._definitions: dict[str, list[_Definition]] = defaultdict(list)
        self._scoped: dict[tuple[str, PolicyScope], PolicyTable] = {}
        self._outputs: dict[object, OutputTable] = {}
        self._read: set[str] = set()

    def link(self) -> PolicySet:
        statements = [(p, each) for p in self._policies for each in p.statements]
        for policy, statement in statements:
            if isinstance(statement, Declaration):
                self._declare(policy, statement)
        for policy, statement in statements:
            if isinstance(statement, Clause):
                self._define(policy, statement)
        for name in self._in_order():
            self._compile(self._tables[name])
        for output in self._outputs.values():
            _precompute(output.table)
        outputs = [o for o in self._outputs.values() if o.table.rules or o.table.facts]
        clauses = [each for _, each in statements if isinstance(each, Clause)]
        written = parts(part for head, body in clauses for part in (head, *body))
        strings = {each for each in written if isinstance(each, str)}
        remarks = list(self._remarks())
        return PolicySet(self._policies, outputs, self._tables, remarks, strings)

    @staticmethod
    def _name(policy: Policy, table: str, arity: int) -> str:
        name = table if ":" in table else f"{prefix(policy.name)}:{table}"
        # Congress's policies give these rows whatever columns suit each rule.
        is_output = name.endswith((f":{ERROR}", f":{WARNING}"))
        return f"{name}/{arity}" if is_output else name

    def _new_table(
        self, policy: Policy, written: Atom | Declaration, columns: Sequence[str]
    ) -> DerivedTable:
        name = self._name(policy, written.table, len(columns))
        if name in CLOUD_TABLES or written.table.startswith(("holistic:", "builtin:")):
            raise written.position.fault(f"{name} is reserved, and cannot be defined")
        if "/" in name and ":" in written.table:
            raise written.position.fault(
                "a policy states only its own errors and warnings"
            )
        return self._tables.setdefault(name, DerivedTable(name=name, columns=columns))

    def _declare(self, policy: Policy, declaration: Declaration) -> None:
        columns = declaration.columns
        if len(set(columns)) < len(columns):
            raise declaration.position.fault("two columns have one name")
        if self._new_table(policy, declaration, columns).columns != columns:
            cause = f"{declaration.table} is declared elsewhere with other columns"
            raise declaration.position.fault(cause)

    def _define(self, policy: Policy, clause: Clause) -> None:
        head = clause.head
        _refuse_modal(head)
        if head.weight is not None:
            if head.table != WARNING:
                raise head.position.fault("only a warning has a weight")
            if not (isinstance(head.weight, int) and 0 < head.weight <= MAX_WEIGHT):
                cause = f"a weight is a whole number from 1 to {MAX_WEIGHT:,}"
                raise head.position.fault(cause)
        count = len(head.positional) + len(head.named)
        table = self._new_table(policy, head, [str(n + 1) for n in range(count)])
        self._definitions[table.name].append(_Definition(policy, clause))

    def _resolve(self, policy: Policy, atom: Atom) -> PolicyTable | None:
        _refuse_modal(atom)
        name = self._name(policy, atom.table, len(atom.positional) + len(atom.named))
        if name in self._tables:
            return self._tables[name]
        if atom.table.removeprefix(builtins.PREFIX) in _BUILTINS:
            return None
        if not (table := CLOUD_TABLES.get(atom.table)):
            raise atom.position.fault(self._unknown(policy, atom.table))
        if not isinstance(table, ServerTable) or policy.scope == EVERYONE:
            return table
        scoped = dataclasses.replace(table, scope=policy.scope)
        return self._scoped.setdefault((name, policy.scope), scoped)

    def _unknown(self, policy: Policy, name: str) -> str:
        own = f"{prefix(policy.name)}:"
        known = [each.partition("/")[0].removeprefix(own) for each in self._tables]
        known += [*CLOUD_TABLES, *(builtins.PREFIX + each for each in _BUILTINS)]
        service = name.rpartition(":")[0]
        if service and not any(each.startswith(f"{service}:") for each in known):
            return (
                f"unknown table {quoted(name)}: no data comes from {quoted(service)}, "
                "and no policy has that name; give its rows as facts, or load "
                "that policy"
            )
        return f"unknown table {quoted(name)}; did you mean {nearest(name, known)}?"

    def _in_order(self) -> list[str]:
        """The names of the tables, each after those that it reads."""
        graph: networkx.DiGraph[str] = networkx.DiGraph()
        graph.add_nodes_from(self._tables)
        for name, definitions in self._definitions.items():
            for policy, clause in definitions:
                for atom in (
                    each for each in parts(clause.body) if isinstance(each, Atom)
                ):
                    if isinstance(table := self._resolve(policy, atom), DerivedTable):
                        graph.add_edge(table.name, name, position=atom.position)
                        self._read.add(table.name)
        try:
            layers = list(networkx.topological_generations(graph))
        except networkx.NetworkXUnfeasible:
            cycle = networkx.find_cycle(graph)
            names = [edge[1].partition("/")[0] for edge in reversed(cycle)]
            shown = names if len(names) <= 10 else [*names[:10], "..."]
            path = " reads ".join([*shown, names[0]])
            cause = f"recursion is not allowed: {path}"
            raise graph.edges[cycle[-1][:2]]["position"].fault(cause) from None
        if len(layers) > MAX_LAYERS:
            position = self._definitions[layers[MAX_LAYERS][0]][0].clause.head.position
            raise position.fault(f"tables are nested more than {MAX_LAYERS} deep")
        return [name for layer in layers for name in layer]

    def _compile(self, table: DerivedTable) -> None:
        for policy, clause in self._definitions.get(table.name, ()):
            given = arguments(clause.head, table.columns)
            if len(given) < len(table.columns):
                raise clause.head.position.fault("a head must give every column")
            head = [given[column] for column in range(len(given))]
            tables = [table]
            rule = None
            if clause.body or any(isinstance(term, Variable) for term in head):
                rule = compile_rule(clause, head, partial(self._resolve, policy))
                _check_meters(rule)
            if clause.head.table in (ERROR, WARNING):
                tables.append(self._output(policy, clause.head, table, rule).table)
            for each in tables:
                if rule:
                    each.rules.append(rule)
                    each.measured |= _measured(rule)
                    each.depends_on_placement |= rule.body.depends_on_placement
                else:
                    each.facts[tuple(head)] = None
        _precompute(table)

    def _output(
        self, policy: Policy, head: Atom, table: DerivedTable, rule: CompiledRule | None
    ) -> OutputTable:
        weight = int(head.weight or 1)
        shape = (table, weight, _measured(rule) if rule else frozenset())
        own = DerivedTable(name=table.name, columns=table.columns)
        output = OutputTable(policy, head.table == ERROR, weight, own)
        return self._outputs.setdefault(shape, output)

    def _remarks(self) -> Iterator[str]:
        """Warn of tables that no rule reads. A misspelt ``error`` would be one."""
        for name, ((policy, clause), *_) in self._definitions.items():
            if name not in self._read and "/" not in name:
                own = f"{prefix(policy.name)}:"
                known = [ERROR, WARNING, *(n.removeprefix(own) for n in self._read)]
                yield (
                    f"{clause.head.position}: no rule reads {clause.head.table}; "
                    f"did you mean {nearest(clause.head.table, known)}?"
                )


def _check_meters(rule: CompiledRule) -> None:
    """Refuse an unknown meter. Its rule would silently never match."""
    for match in rule.body.matches():
        if isinstance(match.table, CloudTable) and match.table.meter is not None:
            meter = match.terms.get(match.table.meter)
            if isinstance(meter, str) and meter not in METERS:
                known = " and ".join(map(quoted, METERS))
                raise rule.body.position.fault(
                    f"no meter {quoted(meter)}; there are {known}"
                )


def _measured(rule: CompiledRule) -> frozenset[int]:
    return frozenset(
        column
        for column, term in enumerate(rule.head)
        if isinstance(term, Variable) and term.name in rule.body.measured
    )


def _has_only_facts(table: PolicyTable) -> bool:
    return isinstance(table, DerivedTable) and not table.rules


def _precompute(table: DerivedTable) -> None:
    """Evaluate the rules that need no cloud, and drop those that can never hold."""
    possible = [
        rule
        for rule in table.rules
        if not any(
            isinstance(each, Match)
            and isinstance(each.table, DerivedTable)
            and not (each.table.rules or each.table.facts)
            for each in rule.body.conditions
        )
    ]
    table.rules = []
    for rule in possible:
        if all(_has_only_facts(match.table) for match in rule.body.matches()):
            found = TableEvaluator(None).solve(rule.body, (), [()], rule.head)
            table.facts.update(dict.fromkeys(each.values for each in found))
        else:
            table.rules.append(rule)
