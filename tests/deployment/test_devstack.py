"""The DevStack plugin's phases, against a stand-in for DevStack."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.deployment import ROOT

STAND_IN = Path(__file__).with_name("devstack_stand_in.sh")
DROP_IN = "devstack@n-sch.service.d/nova-holistic.conf"
STACK_PHASES = ("pre-install", "install", "post-config", "extra", "test-config")


@pytest.fixture
def run(tmp_path):
    def phase(*words, **variables):
        environment = {
            "PATH": os.environ["PATH"],
            "SYSTEMD_DIR": str(tmp_path),
            "ENABLED_SERVICES": "n-sch,n-cpu",
            "VIRT_DRIVER": "libvirt",
        }
        return subprocess.check_output(
            ["bash", STAND_IN, ROOT / "devstack", *words],
            env=environment | variables,
            text=True,
        ).splitlines()

    return phase


def test_the_shell_scripts_pass_shellcheck():
    scripts = [ROOT / "devstack/settings", STAND_IN]
    scripts += [*ROOT.glob("devstack/*.sh"), *ROOT.glob("deploy/**/*.sh")]
    scripts += [*ROOT.glob("examples/**/*.sh"), ROOT / "tools/install-clients"]
    shellcheck = Path(sys.executable).with_name("shellcheck")

    result = subprocess.run(
        [shellcheck, "-x", *scripts], cwd=ROOT, capture_output=True, text=True
    )

    assert (result.returncode, result.stdout) == (0, "")


@pytest.mark.parametrize(
    ("use_venv", "venv"), [("False", ""), ("True", "/opt/stack/nova.venv")]
)
def test_it_installs_beside_novas_checkout(run, use_venv, venv):
    assert run("stack", "install", USE_VENV=use_venv) == [
        f"pip_install [{venv}] -e /opt/stack/nova -e {ROOT}"
    ]


def test_post_config_sets_the_options_and_replaces_the_command(run, tmp_path):
    assert run("stack", "post-config") == [
        "iniset /etc/nova/nova.conf scheduler driver holistic",
        "iniset /etc/nova/nova.conf holistic topology_levels rack",
    ]
    assert (tmp_path / DROP_IN).read_text().splitlines() == [
        "[Service]",
        "ExecStart=",
        "ExecStart=/opt/stack/data/venv/bin/nova-scheduler-holistic"
        " --config-file /etc/nova/nova.conf",
    ]


def test_local_conf_overrides_the_defaults(run):
    calls = run(
        "stack",
        "post-config",
        NOVA_HOLISTIC_DRIVER="filter_scheduler",
        NOVA_HOLISTIC_TOPOLOGY_LEVELS="row,rack",
        NOVA_HOLISTIC_COORDINATION_URL="redis://127.0.0.1?db=1&timeout=5",
    )

    assert [call.split()[3:] for call in calls] == [
        ["driver", "filter_scheduler"],
        ["topology_levels", "row,rack"],
        ["backend_url", "redis://127.0.0.1?db=1&timeout=5"],
    ]


@pytest.mark.parametrize(
    ("variables", "arguments"),
    [
        ({}, "0 r1 r2 r3"),
        ({"VIRT_DRIVER": "fake", "NUMBER_FAKE_NOVA_COMPUTE": "6"}, "6 r1 r2 r3"),
        ({"NOVA_HOLISTIC_RACKS": "a=h1,h2\n  b"}, "0 a=h1,h2 b"),
    ],
)
def test_it_labels_the_racks_last(run, variables, arguments):
    assert run("stack", "test-config", **variables) == [
        f"{ROOT}/devstack/label_racks.py --wait-for {arguments}"
    ]


def test_an_empty_list_of_racks_labels_nothing(run):
    assert run("stack", "test-config", NOVA_HOLISTIC_RACKS="") == []


@pytest.mark.parametrize("mode", ["unstack", "clean"])
def test_leaving_gives_the_unit_its_command_back(run, tmp_path, mode):
    run("stack", "post-config")

    assert run(mode) == ["systemctl daemon-reload"]
    assert not any(tmp_path.iterdir())
    assert run(mode) == []


def test_leaving_spares_other_drop_ins(run, tmp_path):
    run("stack", "post-config")
    other = (tmp_path / DROP_IN).with_name("limits.conf")
    other.touch()

    run("unstack")

    assert list(other.parent.iterdir()) == [other]


def test_the_api_runs_beside_novas(run):
    def phase(*words):
        return run(*words, ENABLED_SERVICES="n-api")

    options = {
        tuple(c.split()[2:4]): c.split()[-1] for c in phase("stack", "post-config")
    }
    assert options["holistic_api", "locality_secret"] == "random-32"
    assert (
        options["api", "vendordata_dynamic_targets"]
        == "holistic@http://controller:8790/v1/vendordata"
    )
    assert phase("stack", "extra") == [
        "service holistic holistic",
        "endpoint holistic RegionOne http://controller:8790",
        "run_process n-holistic /opt/stack/data/venv/bin/nova-holistic-api"
        " --config-file /etc/nova/nova.conf",
    ]
    assert phase("unstack") == ["stop_process n-holistic"]


@pytest.mark.parametrize("phase", STACK_PHASES)
def test_a_compute_node_is_left_alone(run, tmp_path, phase):
    assert run("stack", phase, ENABLED_SERVICES="n-cpu") == []
    assert not any(tmp_path.iterdir())
