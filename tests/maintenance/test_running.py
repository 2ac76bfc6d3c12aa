"""``maintain --apply``, with stand-ins for Nova's API and for the program."""

import itertools
import os
import time
from argparse import Namespace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from nova_holistic.cli import maintaining, options
from nova_holistic.cli.command_inputs import Inputs
from nova_holistic.live.service import CloudError
from nova_holistic.maintenance import programs, running
from nova_holistic.maintenance.record import RunRecord
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.rebalance import applying, dispatch
from nova_holistic.snapshot import reading
from tests.rebalance.helpers import host, server
from tests.tools.conftest import command, save

__all__ = ["command", "save"]

A, B, C = HOSTS = ["r1-a", "r1-b", "r2-c"]


class Nova:
    """Each migration succeeds at once."""

    endpoint = "http://nova.invalid"

    def __init__(self, save):
        self._save = save
        self.places, self.locked, self.resizes = {}, set(), []
        #: The reason of each disabled host.
        self.disabled, self.down = {}, set()
        self.patched, self.failing = [], set()
        self.before_call = lambda: None

    def read(self):
        hosts = [
            host(h, enabled=h not in self.disabled, up=h not in self.down)
            for h in HOSTS
        ]
        servers = [
            server(s, on, 600, id=s, immovable="locked" if s in self.locked else None)
            for s, on in self.places.items()
        ]
        path = self._save({"hosts": hosts, "servers": servers}, "cloud.json")
        return reading.read(path)

    def get(self, path, binary, host):
        self.before_call()
        services = [
            {
                "id": name,
                "host": name,
                "status": "disabled" if name in self.disabled else "enabled",
                "state": "down" if name in self.down else "up",
                "disabled_reason": self.disabled.get(name),
                "updated_at": None,
            }
            for name in ([host] if host else HOSTS)
        ]
        return {"services": services}

    def call(self, method, path, body):
        self.before_call()
        name = path.split("/")[2]
        if body.get("status") == "enabled":
            del self.disabled[name]
        elif method == "PUT":
            self.disabled[name] = body["disabled_reason"]
        elif (to := body["os-migrateLive"]["host"]) in HOSTS:
            self.places[name] = to

    def find(self, path):
        on = self.places[path.split("/")[2]]
        server = {"OS-EXT-SRV-ATTR:host": on, "OS-EXT-STS:task_state": None}
        return {"server": server | {"status": "ACTIVE"}, "shares": []}

    def pages(self, path, *_, host=None, **query):
        if path == "/servers":
            return [{"id": s} for s, on in self.places.items() if on == host]
        return [each for each in self.resizes if query.items() <= each.items()]

    def patch(self, words, **_):
        directory, _, name = words[-3:]
        assert name in self.disabled and name not in self.places.values()
        self.patched.append(name)
        if name not in self.failing:
            RunRecord(Path(directory)).finish(name)
        return Mock(poll=lambda: int(name in self.failing))


@pytest.fixture
def nova(save, monkeypatch):
    nova = Nova(save)
    placement = Mock(get=lambda _: {"allocations": {"provider": {}}})
    inputs = SimpleNamespace(
        connection=Mock(compute=nova, placement=placement),
        cloud=nova.read,
        refresh=lambda: None,
        policy_set=PolicySet(),
        settings={"report_interval": 0},
    )
    monkeypatch.setattr(maintaining, "Inputs", lambda _: inputs)
    monkeypatch.setattr(programs, "subprocess", Mock(Popen=nova.patch))
    for module in (programs, dispatch):
        monkeypatch.setattr(module, "POLL_SECONDS", 0)
    monkeypatch.setattr(applying, "_RETRY_DELAY", 0)
    return nova


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def apply(command, nova, state):
    def run(*words, program="true"):
        fixed = ("--apply", "--exec", program, "--state", state, "-f", "json")
        return command("maintain", *fixed, *words)

    return run


def age(state, name, days):
    os.utime(state / f"finished/{name}.host", (time.time() - days * 86400,) * 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("error", "statuses"), [(KeyboardInterrupt, {130}), (CloudError("away"), {1, 2})]
)
def test_after_a_kill_or_an_outage_at_any_call_each_host_is_patched_once(
    apply, nova, error, statuses
):
    for last in itertools.count():
        nova.places, nova.patched, calls = {"s": A}, [], itertools.count()

        def fail(last=last, calls=calls):
            if next(calls) >= last:
                raise error

        nova.before_call = fail
        if not (stopped := apply("--up-timeout", "0.001")).status:
            break
        assert stopped.status in statuses
        if nova.disabled and stopped.status != 130:
            assert stopped.status == 1 and not stopped.json["complete"]
            assert set(nova.disabled) <= set(stopped.json["still_disabled"])
        nova.before_call = lambda: None

        assert apply().json["complete"]
        assert sorted(nova.patched) == HOSTS and not nova.disabled, last
    assert last > 20


def test_next_weeks_run_does_not_silently_skip_what_last_weeks_finished(
    apply, nova, state
):
    nova.places, nova.locked = {"s": C}, {"s"}
    assert apply().status == 1 and nova.patched == [A, B]
    nova.locked.clear()
    for name in (A, B):
        age(state, name, days=6.8)

    assert "--restart" in apply().err and nova.patched == [A, B]
    assert apply("--restart").status == 0 and sorted(nova.patched[2:]) == HOSTS


def test_a_host_that_another_program_finished_is_not_silently_skipped(apply, nova):
    nova.failing = {B}
    apply()
    nova.failing.clear()

    refused = apply(program="echo")

    assert refused.status == 2 and "another program" in refused.err
    assert apply("--resume", program="echo").status == 0
    assert nova.patched == [A, B, B, C]


def test_the_record_of_hosts_outside_the_scope_is_neither_judged_nor_lost(
    apply, nova, state
):
    nova.failing = {B}
    apply("--only", "rack=r1")
    age(state, A, days=30)

    assert apply("--only", "rack=r9", "--restart").status == 2
    assert apply("--only", "rack=r2", "--restart").status == 0
    assert apply("--only", "rack=r2").status == 0
    assert RunRecord(state).finished == {A}


def test_the_host_where_the_program_failed_is_tried_first(apply, nova):
    nova.failing = set(HOSTS)
    apply("--only", C)

    assert apply().status == 1 and nova.patched == [C, C]


def test_a_host_that_is_about_to_return_counts_as_room(apply, nova, command, state):
    nova.places = {"s": B, "t": C}
    with (record := RunRecord(state)).locked(print):
        nova.disabled[A] = running.MAINTAINED
        (state / f"finished/{A}.host").touch()

    preview = command("maintain", "--state", record.directory, "-f", "json")

    assert not preview.json["blocked"]
    assert "cannot be emptied" not in apply("--resume").err and nova.patched == [B, C]


def test_an_interrupted_wave_is_enabled_if_the_new_waves_are_smaller(apply, nova):
    nova.places = {"s": A, "t": C}
    nova.locked, nova.disabled = {"t"}, dict.fromkeys(HOSTS, running.MAINTAINED)
    most_disabled = []
    nova.before_call = lambda: nova.patched and most_disabled.append(len(nova.disabled))

    result = apply("--max-hosts", "1")

    assert sorted(nova.patched) == [A, B] and "must wait" not in result.err
    assert max(most_disabled) == 1


def test_the_source_of_an_unconfirmed_resize_is_named_before_anything_starts(
    apply, nova, command, state
):
    resize = {"uuid": "m", "instance_uuid": "s", "status": "finished"}
    nova.resizes = [resize | {"migration_type": "resize", "source_compute": A}]

    (blocked,) = command("maintain", "--state", state, "-f", "json").json["blocked"]

    assert blocked["host"] == A and "confirm" in blocked["reason"]
    assert apply().status == 1 and nova.patched == [B, C]


def test_a_run_stops_once_a_scheduler_is_in_shadow_mode(apply, nova):
    inputs = maintaining.Inputs(None)
    nova.places = {"s": A}

    def refresh():
        if nova.patched:
            inputs.settings["shadow_schedulers"] = ["scheduler-1"]

    inputs.refresh = refresh
    result = apply()

    assert result.status == 1 and "shadow mode" in result.json["failure"]
    assert 0 < len(nova.patched) < len(HOSTS)


def test_a_long_run_sees_the_schedulers_new_settings(monkeypatch):
    answers = Mock(side_effect=[{"holds": []}, {"holds": ["new"]}])
    monkeypatch.setattr(options, "scheduler_settings", answers)
    inputs = Inputs(Namespace(cloud=None, levels=None))
    inputs.connection = Mock()
    policy_set = inputs.policy_set

    inputs.refresh()

    assert inputs.settings["holds"] == ["new"] and inputs.policy_set is not policy_set
