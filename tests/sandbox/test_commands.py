"""Bad input, and what the commands must leave alone or clear away."""

import signal
import subprocess
import sys
import time

import psutil
import pytest

from nova_holistic import interrupts
from nova_holistic.cli.main import main
from nova_holistic.sandbox.full import programs
from nova_holistic.sandbox.processes import Process
from nova_holistic.sandbox.shape import Shape
from nova_holistic.sandbox.state import State
from tests.sandbox.helpers import SCRIPTS, cli, processes_in


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--racks", "0"], "racks must be at least 1"),
        (["--racks", "many"], "invalid int value"),
        (["--racks", "2", "--zones", "3"], "3 zones need at least 3 racks"),
        (["--hosts-per-rack", "99999"], "at most 1000 hosts"),
        (["--driver", "wholistic"], "there are filter_scheduler, holistic"),
        (["--set", "debug"], "is not SECTION.OPTION=VALUE"),
        (["--set", "debug=true"], "not of the form SECTION.OPTION"),
        (["--set", "DEFAULT.debug=true\n[api]"], "must be on one line"),
        (["--set", "scheduler.max_attempts=many"], "max_attempts"),
        (["--lock", "file"], "--lock needs --full"),
        (["--production"], "--production needs --full"),
        (["--with", "neutron,heat"], "--with heat needs --full"),
        (["--with", "swift"], "there are heat, cinder, neutron"),
        (["--full", "--lock", "etcd"], "invalid choice"),
        (["--full", "--racks", "50"], "a full sandbox holds at most 100 hosts"),
    ],
)
def test_bad_input_is_explained_and_leaves_nothing(tmp_path, arguments, message):
    result = cli("sandbox", "up", "--dir", tmp_path / "sandbox", *arguments)

    assert result.returncode == 2
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert list(tmp_path.iterdir()) == []
    assert processes_in(tmp_path) == []


def test_without_neutron_installed_up_names_the_extra(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "neutron", None)

    status = main(["sandbox", "up", "--with", "neutron", "--dir", str(tmp_path / "s")])

    assert status == 1
    assert "[sandbox-neutron] extra" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["thesis.tex", "sandbox.json"])
def test_a_foreign_directory_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text('{"mine": true}')

    up = cli("sandbox", "up", "--dir", tmp_path)
    down = cli("sandbox", "down", "--dir", tmp_path)

    assert up.returncode == 2
    assert "is not empty" in up.stderr
    assert "There is no sandbox" in down.stdout
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"mine": true}']


def test_env_without_a_sandbox_prints_nothing_to_evaluate(tmp_path):
    result = cli("sandbox", "env", "--dir", tmp_path)

    assert (result.returncode, result.stdout) == (1, "")
    assert "no sandbox is up" in result.stderr


@pytest.mark.parametrize(("seconds_earlier", "survives"), [(0, False), (60, True)])
def test_down_spares_a_process_that_only_shares_an_id(
    tmp_path, seconds_earlier, survives
):
    with subprocess.Popen(
        ["cat"], stdin=subprocess.PIPE, start_new_session=True
    ) as cat:
        started = psutil.Process(cat.pid).create_time() - psutil.boot_time()
        recorded = {"nova": Process(cat.pid, started - seconds_earlier)}
        State(Shape(), "", {}, 0, recorded).save(tmp_path / "sandbox.json")
        (tmp_path / "notes.txt").touch()

        result = cli("sandbox", "down", "--dir", tmp_path)

        assert result.returncode == 0
        assert (cat.poll() is None) == survives
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("command", "stop"), [("sandbox up", signal.SIGTERM), ("demo", signal.SIGINT)]
)
def test_an_interrupted_command_cleans_up(tmp_path, monkeypatch, command, stop):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with subprocess.Popen(
        [SCRIPTS / "nova-holistic", *command.split()],
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts its background jobs, as this run may be, with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as running:
        while running.poll() is None and len(processes_in(tmp_path)) < 4:
            time.sleep(0.1)

        running.send_signal(stop)

        assert "interrupted" in running.communicate()[1]
    assert running.returncode == 130
    assert processes_in(tmp_path) == []
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("command", "packages"),
    [
        ("sandbox up --full", "mariadb-server rabbitmq-server"),
        ("soak", "mariadb-server rabbitmq-server redis-server"),
    ],
)
def test_missing_servers_give_one_line(
    tmp_path, monkeypatch, capsys, command, packages
):
    monkeypatch.setattr(programs, "find", lambda program: None)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))

    assert main(command.split()) == 1
    assert capsys.readouterr().err.splitlines() == [
        f"nova-holistic: error: the full sandbox needs: apt-get install {packages}"
    ]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--operations", "0"], "at least 1"),
        (["--scheduler", "best"], "invalid choice"),
        (["--logs", __file__], "cannot make"),
    ],
)
def test_a_soak_with_bad_input_does_not_start(arguments, message):
    result = cli("soak", *arguments)

    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_help_loads_no_heavy_library():
    script = "import sys, nova_holistic.cli.main; print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert {"nova", "keystoneauth1", "rich", "numpy", "psutil"}.isdisjoint(loaded)


def test_status_that_cannot_run_says_why_and_exits_with_255(tmp_path):
    run = cli("status", "--config-file", tmp_path / "nova.conf")

    assert run.returncode == 255
    assert "nova.conf" in run.stderr
    assert "Traceback" not in run.stderr


def test_an_interrupt_waits_until_a_new_process_is_on_record():
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    steps = []
    try:
        with pytest.raises(KeyboardInterrupt), interrupts.deferred():
            signal.raise_signal(signal.SIGTERM)
            steps.append("recorded")
    finally:
        signal.signal(signal.SIGTERM, earlier)

    assert steps == ["recorded"]
