"""What the quota check costs a project that has no holds, and how many may wait."""

from collections import Counter
from functools import partial
from types import SimpleNamespace
from unittest import mock

import pytest
from oslo_db import exception

from nova_holistic.model.hints import Hints
from nova_holistic.scheduler.batching import WorkSlots
from nova_holistic.scheduler.quota import checks, limits, uncounted
from nova_holistic.scheduler.quota.uncounted import Precedence, QuotaItem
from nova_holistic.scheduler.waiting import BuildWaiter


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(checks, "time", clock)
    monkeypatch.setattr(checks._HOLDS, "_broken_until", 0)
    return clock


def boot(read, *waiting):
    # Neither has much else, so a look at Nova or Placement would raise.
    worker = SimpleNamespace(records=SimpleNamespace(holds_of_project=read))
    request = SimpleNamespace(
        spec=SimpleNamespace(project_id="p", user_id="u"),
        context=None,
        servers=["first"],
        is_boot=True,
        group=None,
        hints=Hints(),
    )
    checks.check_request(worker, request, *waiting)


@pytest.mark.parametrize(
    "answer", [[], exception.DBConnectionError(), ModuleNotFoundError("MySQLdb")]
)
def test_without_holds_or_a_store_a_boot_costs_one_query(answer):
    read = mock.Mock(side_effect=[answer])

    boot(read)

    read.assert_called_once_with("p")


@pytest.mark.parametrize(("seconds", "reads"), [(0, 3), (10, 2)])
def test_a_store_that_times_out_does_not_slow_every_boot(clock, seconds, reads):
    def fail(_):
        clock.now += seconds
        raise exception.DBConnectionError

    read = mock.Mock(side_effect=fail)

    boot(read)
    boot(read)
    clock.now += 60
    boot(read)

    assert read.call_count == reads


@pytest.fixture
def boot_beside_a_later_one(monkeypatch):
    """Each needs one core. The later one is there for so many readings."""

    def run(cores, readings, waiting):
        def item(name, serial):
            return QuotaItem(
                name, "u", (Precedence.BOOT, serial, ""), Counter(cores=1), Counter()
            )

        alone = {"first": item("first", 1)}
        both = alone | {"later": item("later", 2)}
        reader = mock.Mock(**{"read.side_effect": [both] * readings + [alone] * 2})
        found = {
            "limits.return_value": {"cores": cores},
            "usage.return_value": Counter(),
        }
        monkeypatch.setattr(checks, "UncountedUsage", lambda *_: reader)
        monkeypatch.setattr(limits, "quotas", lambda *_: [mock.Mock(**found)])
        monkeypatch.setattr(limits, "charge_of_hold", Counter)
        boot(lambda _: [SimpleNamespace(token="t", terms={"cores": 1})], waiting)

    return run


def test_a_request_that_fits_takes_no_place_among_the_waiting(boot_beside_a_later_one):
    waiting = mock.Mock()

    boot_beside_a_later_one(2, 2, waiting)

    waiting.assert_not_called()


def test_a_contested_request_waits_only_if_there_is_a_place(boot_beside_a_later_one):
    place = partial(BuildWaiter(WorkSlots(1)).waiting, "p")

    boot_beside_a_later_one(1, 4, place)
    with place(), pytest.raises(checks.QuotaExceeded, match="Try again"):
        boot_beside_a_later_one(1, 4, place)


@pytest.mark.parametrize(("has_swapped", "cores"), [(False, 0), (True, 1)])
def test_a_boot_that_has_swapped_is_not_charged_to_another_hold_of_its_role(
    monkeypatch, has_swapped, cores
):
    monkeypatch.setattr(uncounted, "hints_of", lambda *_: Hints(hold="a"))
    monkeypatch.setattr(limits, "charge", lambda _: Counter(cores=1))
    monkeypatch.setattr(limits, "charge_of_hold", Counter)
    monkeypatch.setattr(limits, "counts_claims", lambda: False)
    worker = mock.Mock()
    worker.placement.get_allocs_for_consumer.return_value = {"allocations": has_swapped}
    usage = uncounted.UncountedUsage(worker, mock.Mock(), "p")
    usage.specs = {"s": mock.Mock()}
    free = SimpleNamespace(id="h", token="a.1", server=None, terms={"cores": 1})

    ((_, item),) = usage._booting({"s": 1}, [free], ())

    assert item.coming["cores"] == cores


def test_new_ports_must_fit_beside_those_of_other_holds():
    holds = [SimpleNamespace(terms={"ports": 4}), SimpleNamespace(terms={})]
    worker = mock.Mock(**{"records.holds_of_project.return_value": holds})
    check = partial(checks.check_ports, worker, mock.Mock())

    check(6, 10)
    check(1000, None)
    with pytest.raises(checks.QuotaExceeded, match=r"leaves 6 ports.* Patterns hold 4"):
        check(7, 10)
