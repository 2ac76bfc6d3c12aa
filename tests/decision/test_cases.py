"""The named cases of ``cases/*.yaml``, on the scheduling cycle with in-memory ports.

A case has ``steps``. Its other keys set up a ``SmallCloud``:

``policy``      Of the group that servers join, unless they say ``group: null``.
``only``        The hosts and racks that are enabled.
``used``        The VCPUs that another project takes on a host, or on each of a rack.
``labels``      For a level, the hosts of each domain.
``properties``  For a host, those of its aggregates.
``scheduler``   ``[holistic]`` options.
``servers``     By name, those that exist already.
``stored``      The group's stored rules.

A step is one of these:

``boot: HINTS``      With ``count``, ``vcpus``, ``flavor``, ``zone``, ``nova_hints``...
``batch: [BOOTS]``   Several boots in one cycle.
``move: NAME``       Or ``evacuate: NAME``. ``to`` names the host.
``only``, ``fail``, ``shelve``, ``delete`` or ``store`` changes the cloud.

A request must be placed, with no rule relaxed, unless the step says otherwise:

``refused``   A part of the fault.
``relaxed``   The rules that give way.
``hosts``     Where the request's servers go. ``within`` lists hosts and racks they may.
``shape``     The group's servers in each domain of ``level`` afterwards, most first.
``domains``   How many domains that is.
``dealt``     The partitions that are then on record for the request's servers, sorted.
``layout``    The partitions in each domain of ``level``, such as ``[1 1, 2]``, sorted.
"""

from collections import Counter
from pathlib import Path

import pytest
import yaml

from nova_holistic.decision.outcome import Placed, Refused
from nova_holistic.decision.request import Operation
from tests.decision.clouds import SmallCloud, is_in, with_ids

CASES = {
    f"{path.stem}: {name}": case
    for path in sorted(Path(__file__).with_name("cases").glob("*.yaml"))
    for name, case in yaml.load(path.read_text(), yaml.CSafeLoader).items()
}
EXPECTATIONS = (
    *("refused", "relaxed", "hosts", "within"),
    *("shape", "domains", "level", "dealt", "layout"),
)


@pytest.mark.usefixtures("example_plugins")
@pytest.mark.parametrize("name", CASES)
def test_case(name):
    setup = with_ids(CASES[name])
    steps = setup.pop("steps")
    cloud = SmallCloud(**setup)

    for step in steps:
        print(step)
        if "boot" in step or "batch" in step:
            boot(cloud, step.get("batch", [step]))
        elif "move" in step:
            move(cloud, step.pop("move"), Operation.MOVE, **step)
        elif "evacuate" in step:
            move(cloud, step.pop("evacuate"), Operation.EVACUATION, **step)
        else:
            ((change, argument),) = step.items()
            getattr(cloud, change)(argument)


def boot(cloud, steps):
    batch, expectations = [], []
    for step in steps:
        expectations.append({key: step.pop(key) for key in EXPECTATIONS if key in step})
        hints, count = step.pop("boot"), step.pop("count", 1)
        batch.append([cloud.add(None, hints, **step) for _ in range(count)])
    outcomes = cloud.schedule(batch)
    for servers, outcome, expected in zip(batch, outcomes, expectations, strict=True):
        check(cloud, servers, outcome, **expected)
        assert all(bool(s.host) == isinstance(outcome, Placed) for s in servers)


def move(cloud, name, operation, to=None, **expected):
    server = cloud.servers[name]
    source = server.host
    (outcome,) = cloud.schedule([[server]], operation, to)
    check(cloud, [server], outcome, **expected)
    assert (server.host != source) == isinstance(outcome, Placed)


def check(
    cloud,
    servers,
    outcome,
    refused=None,
    relaxed=(),
    hosts=None,
    within=None,
    shape=None,
    domains=None,
    level="rack",
    dealt=None,
    layout=None,
):
    if refused:
        assert isinstance(outcome, Refused) and refused in outcome.reason
        # A tenant must never see the hardware.
        assert not any(f"r{rack}" in outcome.reason.split() for rack in range(1, 5))
        assert "-h" not in outcome.reason and "=r" not in outcome.reason
        return
    assert isinstance(outcome, Placed), outcome
    assert list(map(str, outcome.relaxed)) == list(relaxed)
    chosen = sorted(server.host for server in servers)
    assert hosts is None or chosen == hosts
    assert within is None or all(is_in(host, within) for host in chosen), chosen
    members = [s for s in cloud.cloud.servers if s.host and s.group == servers[0].group]
    counts = Counter(cloud.domain(member, level) for member in members)
    assert shape is None or sorted(counts.values(), reverse=True) == shape
    assert domains is None or len(counts) == domains
    assert dealt is None or " ".join(sorted(s.partition for s in servers)) == str(dealt)
    if layout is not None:
        held = (
            sorted(s.partition for s in members if cloud.domain(s, level) == domain)
            for domain in counts
        )
        assert sorted(map(" ".join, held)) == list(map(str, layout))
