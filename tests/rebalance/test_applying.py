"""What an applied plan makes of moves that Nova turns down after it has tried."""

import contextlib
from unittest.mock import Mock

import pytest

from nova_holistic.live.service import CloudError
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.rebalance import applying, dispatch, migrations
from nova_holistic.rebalance.applying import PlanRunner
from nova_holistic.rebalance.confirmed_plans import RefusalFinder
from nova_holistic.rebalance.failures import FailureHistory
from nova_holistic.rebalance.migrations import (
    Migrations,
    MoveError,
    MoveFailed,
    MoveRejected,
)
from nova_holistic.rebalance.plan import Method, Move, PlanOptions
from nova_holistic.snapshot import reading
from tests.rebalance.helpers import host, server


class Nova:
    """In the place of ``Migrations``. ``fails`` has a server and a destination."""

    def __init__(self, save, servers, fails, kind=MoveRejected):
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

    def servers_on(self, hosts):
        return {name for name, on in self.places.items() if on in hosts}

    finish_earlier_run = refusal = check = lambda *_: None
    api = None

    def drain(self, history=None):
        options, limits = (
            PlanOptions(drain=[("host", "a")]),
            dispatch.MigrationLimits(at_once=1),
        )
        run = PlanRunner(
            self,
            self.read,
            PolicySet(),
            options,
            limits,
            RefusalFinder(self.refusal, history or FailureHistory()),
        )
        return run.run(lambda cloud, plan, results: results, lambda: True)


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
    nova = Nova(save, "stuvwxyz", lambda *_: True, MoveFailed)

    nova.drain()

    assert len(nova.tries) == 10


def test_a_watcher_tries_again_ever_more_rarely(save):
    nova, tried = Nova(save, "s", lambda *_: True), []
    history = FailureHistory(clock=lambda: hour * 3600)
    for hour in range(9):
        nova.tries.clear()
        nova.drain(history)
        tried += [hour] if nova.tries else []

    assert tried == [0, 1, 3, 7]


def test_a_question_that_gets_no_answer_is_asked_again(save, monkeypatch):
    monkeypatch.setattr(applying, "_RETRY_DELAY", 0)
    nova, asked = Nova(save, "st", lambda *_: False), []

    def refusal(name, method):
        asked.append(name)
        if name == "s" and asked.count(name) == 1:
            raise CloudError("Nova is away.", 503)
        return "It has a share." if name == "s" else None

    nova.refusal = refusal

    assert [each.subject for each in nova.drain().unmended] == ["s"]
    assert [name for name, _ in nova.tries] == ["t"] and sorted(asked) == [*"sst"]


def test_nova_is_not_asked_to_migrate_a_server_that_has_opted_out(save):
    nova, asked = Nova(save, "st", lambda *_: False), []
    cloud = nova.read()
    cloud.servers[1].immovable = "opted out"
    nova.read = lambda: cloud
    nova.refusal = lambda name, _: asked.append(name) or "It has a share."

    nova.drain()

    assert asked == ["s"]


def answering(status, reason):
    def call(*_):
        raise CloudError(reason, status, reason)

    return Migrations(Mock(compute=Mock(call=call)))


@pytest.mark.parametrize("status", [403, 429, 503, None])
def test_no_answer_is_not_taken_for_consent(status):
    with pytest.raises(CloudError):
        answering(status, "No.").refusal("s")


@pytest.mark.parametrize(
    ("status", "reason", "is_refused"),
    [
        (400, "Der Rechenhost nowhere.invalid konnte nicht gefunden werden.", False),
        (404, "Instance s could not be found.", False),
        (409, "Instance s is locked", False),
        (500, "Unexpected API Error.", True),
    ],
)
def test_which_answers_are_refusals(status, reason, is_refused):
    assert answering(status, reason).refusal("s") == (reason if is_refused else None)


def test_one_internal_error_is_no_refusal():
    unknown = "Compute host nowhere.invalid could not be found."
    errors = [
        CloudError("", 500, "Unexpected API Error."),
        CloudError("", 400, unknown),
    ]

    assert not Migrations(Mock(compute=Mock(call=Mock(side_effect=errors)))).refusal(
        "s"
    )


def test_a_refusal_that_has_expired_is_asked_about_again(save):
    now, cloud = 0, Nova(save, "s", None).read()
    history = FailureHistory(clock=lambda: now)
    finder = RefusalFinder(lambda *_: "it has a vTPM", history)
    attempts = [(cloud.servers[0], Method.LIVE)]
    assert finder.ask(attempts) == {"s"}

    now = 7200
    history.expire(cloud)

    assert finder.ask(attempts) == {"s"}


@pytest.mark.parametrize(
    "reason", ["Service is unavailable at this time.", "Instance s is not ready"]
)
def test_a_source_that_is_down_for_a_moment_is_no_refusal(reason):
    compute = Mock(call=Mock(side_effect=CloudError("", 409, reason)))

    assert not Migrations(Mock(compute=compute)).refusal("s", Method.COLD)


def test_a_migration_that_never_ends_is_waited_for_only_once(monkeypatch):
    monkeypatch.setattr(migrations, "time", clock := Mock())
    clock.monotonic.side_effect = lambda: 100 * clock.sleep.call_count
    compute = Mock(
        get=lambda *_, **__: {"services": []},
        pages=lambda path, *_, **__: [{"id": "s"}] if path == "/servers" else [],
    )
    nova = Migrations(Mock(compute=compute))

    nova.finish_earlier_run()
    nova.finish_earlier_run()

    assert clock.sleep.call_count == 3


@pytest.mark.parametrize("error", [None, CloudError("", 400, "no")])
def test_a_killed_runs_cold_migration_off_an_enabled_host_is_confirmed(
    save, monkeypatch, tmp_path, error
):
    """If Nova has refused it, the migration that is there now is the operator's."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    record = {"uuid": "m", "source_compute": "a", "dest_compute": "b", "user_id": "me"}
    records = [record | {"instance_uuid": each} for each in "st"]
    compute = Mock(
        call=Mock(side_effect=error),
        get=lambda *_, **__: {"services": []},
        pages=lambda path, *_, **__: [] if path == "/servers" else records,
    )
    connection = Mock(
        compute=compute,
        session=Mock(get_user_id=lambda: "me"),
        placement=Mock(get=lambda _: {"allocations": {}}),
    )
    (ours,) = Nova(save, "s", None).read().servers
    with contextlib.suppress(MoveError):
        Migrations(connection).start(Move(ours, "a", "b", method=Method.COLD))
    compute.call = Mock()

    Migrations(connection).finish_earlier_run()

    confirmed = [each.args[1] for each in compute.call.call_args_list]
    assert confirmed == ([] if error else ["/servers/s/action"])
