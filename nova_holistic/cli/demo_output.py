"""Draw the demo's racks. Strings go in as Text, so none is ever read as markup."""

import itertools

from rich import box
from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from nova_holistic.model.text import plain
from nova_holistic.sandbox.scenarios import Scenario, ScenarioResult

WIDTH = 80

MEMBER = "#"
NEIGHBOUR = "o"


def legend() -> RenderableType:
    return Text(
        "\nBoth schedulers have their default settings and get the same requests.\n"
        "Rack r1 is new and empty; the others are half full.\n"
        f"Each line of a rack is a host: {MEMBER} is a member of the group, "
        f"{NEIGHBOUR} another server."
    )


def comparison(
    scenario: Scenario, stock: ScenarioResult, holistic: ScenarioResult
) -> RenderableType:
    sides = Table.grid(expand=True)
    sides.add_column(ratio=1)
    sides.add_column(ratio=1)
    sides.add_row(
        _side("stock", scenario, stock), _side("holistic", scenario, holistic)
    )
    requests = (
        f"{scenario.count} requests at once"
        if scenario.parallel
        else f"one request for {scenario.count}"
    )
    return Group(
        Text(),
        Text(scenario.title, style="bold"),
        Text(f"  Group policy {scenario.policy}; {requests}"),
        *(
            Text(f"  --hint {key}={value}", "cyan")
            for key, value in scenario.hints.items()
        ),
        Text(f"  Aim: {scenario.aim}"),
        sides,
    )


def _side(driver: str, scenario: Scenario, outcome: ScenarioResult) -> RenderableType:
    met = scenario.is_met(outcome)
    colour = "green" if met else "red"
    summary = f"{len(outcome.members)} active, {len(outcome.faults)} failed"
    parts: list[RenderableType] = [
        _racks(outcome),
        Text(f"{'Aim met' if met else 'Aim MISSED'}: {summary}", f"bold {colour}"),
    ]
    if outcome.faults:
        parts.append(Text(f"Nova says: {plain(outcome.faults[0])}", overflow="fold"))
    return Panel(Group(*parts), title=Text(driver), border_style=colour)


def _racks(outcome: ScenarioResult) -> Table:
    table = Table(box=box.SQUARE, expand=True, show_footer=True)
    columns = []
    for rack, count in outcome.members_per_rack.items():
        table.add_column(Text(plain(rack)), Text(str(count)), ratio=1, overflow="fold")
        hosts = sorted(host for host, its in outcome.racks.items() if its == rack)
        columns.append([_host(host, rack, outcome) for host in hosts])
    for row in itertools.zip_longest(*columns):
        table.add_row(*row)
    return table


def _host(host: str, rack: str, outcome: ScenarioResult) -> Text:
    return Text.assemble(
        (plain(host.removeprefix(f"{rack}-")) + " ", "dim"),
        (NEIGHBOUR * outcome.neighbours.count(host), "dim"),
        (MEMBER * outcome.members.count(host), "bold cyan"),
    )
