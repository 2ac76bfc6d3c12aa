import io

import pytest
from rich.console import Console

from nova_holistic.cli import demo_output
from nova_holistic.sandbox.scenarios import SCENARIOS, ScenarioResult

SPREAD, HADOOP, BURST, REFUSAL = SCENARIOS

RACKS = {f"r{rack}-h{host}": f"r{rack}" for rack in "123" for host in "1234"}


def outcome(members="", faults=()):
    return ScenarioResult(RACKS, members.split(), ["r2-h1"], list(faults))


def draw(scenario, stock, holistic, encoding="utf-8"):
    """The two halves of the picture, as a pipe would get it."""
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    Console(file=stream, width=80, color_system=None).print(
        demo_output.comparison(scenario, stock, holistic)
    )
    lines = stream.buffer.getvalue().decode(encoding).splitlines()
    return "\n".join(s[:40] for s in lines), "\n".join(s[40:] for s in lines)


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_each_side_shows_its_own_servers_and_verdict(encoding):
    stock, holistic = draw(
        HADOOP, outcome("r1-h1 r1-h1 r1-h3"), outcome("r1-h2 r1-h4 r2-h1"), encoding
    )

    for expected in ("stock", "h1 ##", "h3 #", "Aim MISSED: 3 active, 0 failed"):
        assert expected in stock
    for expected in ("holistic", "h2 #", "h4 #", "h1 o#", "Aim met: 3 active"):
        assert expected in holistic
    assert (stock.count("#"), holistic.count("#")) == (3, 3)


def test_a_fault_is_shown_as_text():
    _, holistic = draw(REFUSAL, outcome(), outcome(faults=["[/red] :x: \x1b[2J"]))

    assert r"Nova says: [/red] :x: \x1b[2J" in holistic


@pytest.mark.parametrize(
    ("scenario", "result"),
    [
        (SPREAD, outcome("r1-h1 r1-h2 r1-h3 r2-h1 r2-h2 r2-h3")),
        (HADOOP, outcome("r1-h1 r2-h1 r3-h1")),
        (BURST, outcome(" ".join([*list(RACKS)[:9], "r1-h1"]))),
        (REFUSAL, outcome(faults=["No valid host was found."] * 4)),
    ],
)
def test_a_near_miss_is_not_called_a_success(scenario, result):
    assert not scenario.is_met(result)
