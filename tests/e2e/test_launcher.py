"""``nova-scheduler-holistic`` as a process of its own, on the sandbox's nova.conf."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(sys.executable).parent


@pytest.fixture
def command(running_cloud, tmp_path):
    def with_options(text):
        extra = tmp_path / "extra.conf"
        extra.write_text(f"[DEFAULT]\nhost = second\n[scheduler]\nworkers = 1\n{text}")
        files = (running_cloud.sandbox.nova_conf, extra)
        return [
            SCRIPTS / "nova-scheduler-holistic",
            *(f"--config-file={f}" for f in files),
        ]

    return with_options


@pytest.mark.parametrize(
    ("options", "wrong", "valid"),
    [
        ("driver = chance", "driver 'chance'", "filter_scheduler, holistic"),
        ("[holistic]\nconstraints = racks", "constraint 'racks'", "no_maintenance"),
        (
            "[holistic]\ncosts = cheap",
            "cost 'cheap'",
            "packing, policies, project_closeness",
        ),
        ("[holistic]\nsolver = simplex", "solver 'simplex'", "cbc, highs"),
        (
            "[holistic]\ndefault_rules = anti-affinity: rack=sprad",
            "'sprad'",
            "Valid values: affinity, anti-affinity, spread",
        ),
    ],
)
def test_a_wrong_option_stops_start_up_and_names_the_choices(
    command, options, wrong, valid
):
    run = subprocess.run(command(options), capture_output=True, text=True, timeout=300)

    last_line = run.stderr.splitlines()[-1]
    assert run.returncode == 1
    assert last_line.startswith("Cannot start the scheduler: ")
    assert wrong in last_line
    assert valid in last_line
    assert "Traceback" not in run.stdout + run.stderr


def test_it_runs_under_novas_name_until_it_is_told_to_stop(command):
    with subprocess.Popen(
        command(""), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            log = ""
            for line in process.stdout:
                log += line
                if "Starting scheduler node" in line:
                    break
        finally:
            process.terminate()
            log += process.communicate(timeout=300)[0]

    assert "Using the holistic scheduler driver" in log
    assert "Starting scheduler node" in log
    assert process.returncode == 0


def test_the_config_generator_lists_the_options():
    generator = [SCRIPTS / "oslo-config-generator", "--namespace=nova_holistic"]

    sample = subprocess.run(
        generator, capture_output=True, text=True, check=True
    ).stdout

    assert "#driver = holistic" in sample
    assert "#topology_levels = rack" in sample
