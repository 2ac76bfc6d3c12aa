"""What an applied plan makes of moves that Nova turns down after it has tried."""

import pytest

from nova_holistic.offline import reading
from nova_holistic.policy.rulebook import Rulebook
from nova_holistic.rebalance import dispatch
from nova_holistic.rebalance.applying import Application
from nova_holistic.rebalance.migrations import Failure, Rejection
from nova_holistic.rebalance.plan import Wishes
from nova_holistic.rebalance.setbacks import Setbacks
from tests.rebalance.helpers import host, server


class Nova:
    """In the place of ``Migrations``. ``fails`` has a server and a destination."""

    def __init__(self, save, servers, fails, kind=Rejection):
        self._save, self._fails, self._kind = save, fails, kind
        self.places, self.tries = dict.fromkeys(servers, "a"), []

    def read(self):
        hosts = [host("a", 9000, enabled=False), host("b", 9000), host("c"), host("d")]
        servers = [server(s, on, id=s) for s, on in self.places.items()]
        return reading.read(self._save({"hosts": hosts, "servers": servers}))

    def start(self, move):
        self.tries.append((move.server.id, move.destination))

    def is_done(self, move):
        if self._fails(move.server.id, move.destination):
            raise self._kind("No valid host was found.")
        self.places[move.server.id] = move.destination
        return True

    await_others = refusal = check = lambda *_: None

    def drain(self, setbacks=None):
        wishes, limits = Wishes(drain=[("host", "a")]), dispatch.Limits(at_once=1)
        run = Application(
            self, self.read, Rulebook(), wishes, limits, setbacks or Setbacks()
        )
        return run.run(lambda _, outcomes: outcomes, lambda: True)


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(dispatch, "POLL_SECONDS", 0)


def test_servers_that_fail_everywhere_keep_no_other_from_any_host(save):
    bad, good = [f"bad{n}" for n in range(5)], [f"good{n}" for n in range(3)]
    nova = Nova(save, [*bad, *good], lambda name, _: name in bad)

    last = nova.drain()

    assert [name for name, on in nova.places.items() if on == "a"] == bad
    assert [each.reason for each in last.unmended] == [
        f"{name} is failing to migrate: No valid host was found." for name in bad
    ]


def test_a_host_that_fails_three_servers_is_tried_last(save):
    nova = Nova(save, "stuvwx", lambda _, to: to == "b")

    assert not nova.drain().unmended
    assert [to for _, to in nova.tries].count("b") == 3


def test_a_host_that_fails_three_servers_still_takes_what_fits_nowhere_else(save):
    names = [f"s{n}" for n in range(25)]
    outage = iter([True] * 3)
    nova = Nova(save, names, lambda _, to: to == "b" and next(outage, False))

    assert not nova.drain().unmended and len(nova.tries) == 25 + 3


def test_it_stops_when_migrations_keep_doing_harm(save):
    nova = Nova(save, "stuvwxyz", lambda *_: True, Failure)

    nova.drain()

    assert len(nova.tries) == 10


def test_a_watcher_tries_again_ever_more_rarely(save):
    nova, tried = Nova(save, "s", lambda *_: True), []
    setbacks = Setbacks(clock=lambda: hour * 3600)
    for hour in range(9):
        nova.tries.clear()
        nova.drain(setbacks)
        tried += [hour] if nova.tries else []

    assert tried == [0, 1, 3, 7]
