"""``maintain --apply`` on the production-like cloud, judged by the soak's checker."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from nova_holistic.sandbox.client import Client
from nova_holistic.sandbox.soak import checker, projects
from nova_holistic.sandbox.soak.facts import GroupRequest, SoakRound
from nova_holistic.sandbox.soak.observer import Observer
from tests.e2e.harness import ours
from tests.full.conftest import SHAPE
from tests.metering import eventually
from tests.sandbox.helpers import SCRIPTS

#: Each tenant's group, with how many members it has at the start and at most.
TENANTS = [
    (GroupRequest("anti-affinity"), 3, 6),
    (GroupRequest("soft-anti-affinity", ours("rack=anti-affinity")), 3, 4),
    (GroupRequest("soft-anti-affinity", ours("rack=spread")), 4, 10),
    (GroupRequest("soft-anti-affinity", ours("rack=affinity")), 3, 6),
    (None, 3, 10),
]

PATCH = """#!{python}
import os, sys
from nova_holistic.sandbox.client import HOST, Client
from nova_holistic.sandbox.full.control import FullSandbox

host = sys.argv[1]
assert not [each for each in Client(os.environ).servers() if each[HOST] == host]
FullSandbox({sandbox!r}).restart_host(host)
with open({log!r}, "a") as log:
    print(host, file=log)
"""


@pytest.fixture
def admin(full_sandbox):
    return Client(full_sandbox.env("admin"))


@pytest.fixture
def tenants(full_sandbox, admin):
    made = [projects.create(admin, full_sandbox.env("demo"), g) for g, *_ in TENANTS]
    yield made
    admin.delete_all()
    for project in made:
        projects.delete(admin, project)


def boot(project, group, count=1):
    hints = {"group": project.group, **group.hints} if group else {}
    return project.user.boot(count, hints=hints)


@contextlib.contextmanager
def booting(tenants):
    """Each tenant in turn boots a server, one in 3 s. Yields the list of their ids."""
    turns = [
        [(p, g)] * (most - first)
        for p, (g, first, most) in zip(tenants, TENANTS, strict=True)
    ]
    booted, done = [], threading.Event()

    def run():
        for turn in filter(None, itertools.chain(*itertools.zip_longest(*turns))):
            if done.wait(3):
                break
            booted.extend(boot(*turn))

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        try:
            yield booted
        finally:
            done.set()
    running.result()


@pytest.mark.long
def test_every_host_gets_one_wave_while_tenants_boot_and_the_run_is_killed(
    full_sandbox, admin, tenants, tmp_path
):
    program, log, errors = tmp_path / "patch", tmp_path / "log", tmp_path / "errors"
    program.write_text(
        PATCH.format(
            python=sys.executable, sandbox=str(full_sandbox.directory), log=str(log)
        )
    )
    program.chmod(0o755)
    log.touch()
    env = {k: v for k, v in os.environ.items() if not k.startswith("OS_")}
    env |= full_sandbox.env("admin") | {
        "XDG_STATE_HOME": str(tmp_path),
        "no_proxy": "127.0.0.1",
    }
    words = [
        SCRIPTS / "nova-holistic",
        "maintain",
        "--apply",
        "--exec",
        program,
        "-f",
        "json",
    ]
    words += ["--max-hosts", "4", "--parallel", "2", "--concurrency", "4"]
    observer = Observer(admin)
    groups = {p.group: g for p, (g, *_) in zip(tenants, TENANTS, strict=True) if g}
    judge = checker.Checker(observer.hosts(), groups)
    first = [
        boot(p, g, count) for p, (g, count, _) in zip(tenants, TENANTS, strict=True)
    ]
    admin.wait(itertools.chain(*first))
    stopped = first[0][0]
    admin.compute.post(f"/servers/{stopped}/action", json={"os-stop": None})
    (was,) = admin.wait([stopped])
    before = observer.snapshot()

    with booting(tenants) as booted, errors.open("w") as output:
        with subprocess.Popen(words, env=env, stdout=output, stderr=output) as killed:
            try:
                eventually(
                    lambda: (
                        killed.poll() is not None
                        or "Moved" in errors.read_text().partition("Wave 2")[2]
                    ),
                    "a move of the second wave",
                    seconds=300,
                )
                assert killed.poll() is None, errors.read_text()
            finally:
                killed.kill()
        patched = log.read_text().split()
        resumed = subprocess.run(
            words, env=env, capture_output=True, text=True, timeout=900
        )

    assert resumed.returncode == 0, resumed.stderr + resumed.stdout
    result = json.loads(resumed.stdout)
    print(errors.read_text(), resumed.stderr, f"{len(booted)} boots meanwhile")
    assert patched and sorted(result["finished_earlier"]) == sorted(patched)
    assert sorted(log.read_text().split()) == sorted(SHAPE.hosts)
    assert result["complete"] and not result["still_disabled"]
    assert {each["status"] for each in admin.wait(booted)} == {"ACTIVE"} and len(
        booted
    ) >= 5
    (now,) = admin.wait([stopped])
    assert now["status"] == "SHUTOFF" and now["updated"] > was["updated"]
    round = SoakRound(before, observer.snapshot())
    assert judge.findings(round) == [] and checker.strays(round) == {}
    assert {each.status for each in round.after.servers.values()} == {
        "ACTIVE",
        "SHUTOFF",
    }
