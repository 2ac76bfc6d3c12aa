"""The figures as a table, as JSON and as a chart."""

import dataclasses
import json
import os
import platform
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import psutil
from matplotlib.figure import Figure as Chart
from rich.table import Table

from benchmarks.bench import Figure
from benchmarks.speed.boots import ONE


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def cells(figure: Figure) -> list[str]:
    goal = figure.goal
    return [
        figure.work,
        f"{figure.hosts:,}" if figure.hosts else "",
        figure.unit,
        number(figure.baseline),
        number(figure.holistic),
        number(figure.floor),
        number(figure.ratio),
        goal.text + ("" if goal.is_met else ": missed") if goal else "",
    ]


def table(figures: Sequence[Figure]) -> Table:
    table = Table(
        "Work", "Hosts", "Unit", "Baseline", "Holistic", "Floor", "Ratio", "Goal"
    )
    for figure in figures:
        table.add_row(*cells(figure))
    return table


def write_json(figures: Sequence[Figure], path: Path) -> None:
    machine = {
        "cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "python": platform.python_version(),
        **{name: metadata.version(name) for name in ("nova", "openstack-placement")},
    }
    rows = [
        dataclasses.asdict(each)
        | {"ratio": each.ratio, "goal": each.goal and each.goal._asdict()}
        for each in figures
    ]
    path.write_text(json.dumps({"machine": machine, "figures": rows}, indent=1) + "\n")


def draw(figures: Sequence[Figure], path: Path) -> None:
    """The time to place one server, against the size of the cloud."""
    points = [figure for figure in figures if figure.work == ONE]
    if not points:
        return
    chart = Chart(figsize=(6.4, 3.6), layout="constrained")
    axes = chart.subplots()
    hosts = [point.hosts for point in points]
    for label, seconds in (
        ("Stock", [point.baseline or 0 for point in points]),
        ("Holistic", [point.holistic for point in points]),
    ):
        axes.loglog(hosts, seconds, "o-", label=label)
        is_above = label == "Stock"
        for place in zip(hosts, seconds, strict=True):
            offset = (0, 7 if is_above else -15)
            axes.annotate(
                f"{place[1]:.2g} s",
                place,
                offset,
                textcoords="offset points",
                ha="center",
            )
    axes.set(xlabel="Hosts", ylabel="Median seconds to place one server")
    axes.set_xticks(hosts, [f"{each:,}" for each in hosts])
    axes.margins(0.08, 0.15)
    axes.legend()
    chart.savefig(path, dpi=110)
