"""``nova-holistic policy``."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nova_holistic.cli import command_inputs, options, output
from nova_holistic.model.errors import InputError
from nova_holistic.model.text import natural_key, plain, quoted

if TYPE_CHECKING:
    from nova_holistic.policy.policy_set import PolicySet
    from nova_holistic.policy.program import PolicyTable
    from nova_holistic.snapshot.cloud import Omission
    from nova_holistic.snapshot.facts import SnapshotFacts

_FILES = "a policy file, a directory of them, or a name in the library"


def add_to(commands: Any) -> None:
    parser = commands.add_parser("policy", help="check and try out Datalog policies")
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    check = actions.add_parser(
        "check",
        help="validate policies, with no cloud",
        description="They are checked as one set. Exit status: 0 valid, 2 not.",
    )
    check.add_argument("files", type=Path, nargs="+", metavar="FILE", help=_FILES)
    check.set_defaults(run=_check)

    query = actions.add_parser("query", help="print the rows of a table")
    query.add_argument(
        "table", metavar="TABLE", help="error, warning, a policy's own or the cloud's"
    )
    command_inputs.add_inputs(query)
    options.add_format(query, "table", "json", "csv")
    query.set_defaults(run=_query)

    show = actions.add_parser(
        "show-lp",
        help="print the linear rows that the rules become",
        description="The unknowns are the hosts of some servers.",
    )
    show.add_argument(
        "--server",
        action="append",
        default=[],
        metavar="NAME",
        help="a server to place, by name or id; may be repeated (default: all, or "
        "in a large cloud, those without a host)",
    )
    command_inputs.add_inputs(show)
    show.set_defaults(run=_show_lp)


def _check(arguments: argparse.Namespace) -> None:
    from nova_holistic.policy.syntax import Clause

    for policy in command_inputs.read_policies(arguments.files).policies:
        clauses = [each for each in policy.statements if isinstance(each, Clause)]
        rules = sum(bool(clause.body) for clause in clauses)
        counts = f"Rules: {rules:,}. Facts: {len(clauses) - rules:,}."
        print(plain(f"{policy.name} is valid. {counts}"))


def _read(
    inputs: command_inputs.Inputs, meters: list[str]
) -> "tuple[SnapshotFacts, list[Omission]]":
    """The cloud as policies see it, and what that leaves out."""
    from nova_holistic.snapshot import omissions
    from nova_holistic.snapshot.state import SnapshotState

    state = SnapshotState(inputs.cloud_to_inspect(meters))
    if complaint := state.facts.missing_readings(meters):
        output.warn(complaint)
    return state.facts, omissions.left_out(state.cloud)


def _tables(policy_set: "PolicySet", typed: str) -> "dict[str, PolicyTable]":
    """The tables of that name, by their full names. Several policies may have one."""
    from nova_holistic.model.typos import nearest
    from nova_holistic.policy.linking import prefix
    from nova_holistic.policy.syntax import ERROR, WARNING
    from nova_holistic.policy.tables import CLOUD_TABLES

    tables: dict[str, PolicyTable] = {**policy_set.tables, **CLOUD_TABLES}
    own = {prefix(policy.name) for policy in policy_set.policies}
    spellings: dict[str, dict[str, PolicyTable]] = {ERROR: {}, WARNING: {}}
    for key, table in tables.items():
        name = key.partition("/")[0]
        owner, _, short = name.partition(":")
        for spelling in (name, short) if owner in own else (name,):
            spellings.setdefault(spelling, {})[key] = table
    if prefix(typed) not in spellings:
        guess = nearest(typed, spellings)
        raise InputError(f"no table {quoted(typed)}; did you mean {guess}?")
    return spellings[prefix(typed)]


def _query(arguments: argparse.Namespace) -> None:
    from nova_holistic.policy import evaluator
    from nova_holistic.policy.policy_set import needs_of

    inputs = command_inputs.Inputs(arguments)
    tables = _tables(inputs.policy_set, arguments.table)
    facts, left_out = _read(inputs, needs_of(tables.values()).meters)
    rows_of = evaluator.PolicyEvaluator(inputs.policy_set, facts).table
    headers = [list(table.columns) for table in tables.values()]
    header = max(headers, key=len) if headers else []
    rows: list[list[object]] = []
    for name, table in tables.items():
        origin = [name.partition("/")[0]] if len(tables) > 1 else []
        padding = [None] * (len(header) - len(table.columns))
        rows += ([*origin, *map(evaluator.plain, r), *padding] for r in rows_of(table))
    rows.sort(key=lambda row: [natural_key(str(value)) for value in row])
    if len(tables) > 1:
        header = ["table", *header]

    if arguments.format == "json":
        output.print_json(
            {"columns": header, "rows": rows} | output.left_out_key(left_out)
        )
    elif arguments.format == "csv":
        output.print_csv(header, rows)
        output.warn_left_out(left_out)
    else:
        if rows and header:
            shown = [["" if value is None else value for value in row] for row in rows]
            output.print_table(arguments.table, header, shown)
        output.print_summary(f"Rows: {len(rows):,}.", left_out)


def _show_lp(arguments: argparse.Namespace) -> None:
    from nova_holistic.policy.listing import MAX_UNKNOWNS, listing

    inputs = command_inputs.Inputs(arguments)
    if not inputs.policy_set.policies:
        raise InputError("there is no policy; give --policy")
    facts, left_out = _read(inputs, inputs.policy_set.needs.meters)
    everyone = list(facts.servers.values())
    servers = everyone
    if len(everyone) * len(list(facts.host_names())) > MAX_UNKNOWNS:
        servers = [each for each in everyone if each.is_request] or everyone
    if arguments.server:
        servers = [s for s in everyone if {s.name, s.id} & set(arguments.server)]
    for name in arguments.server:
        if not any(name in (each.name, each.id) for each in servers):
            raise InputError(f"no server is named {quoted(name)}")
    for line in listing(inputs.policy_set, facts, list(map(facts.profile, servers))):
        print(plain(line))
    for each in left_out:
        print(plain(f"\\ Left out: {each.message}"))
