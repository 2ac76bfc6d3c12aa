"""The files for kolla-ansible and openstack-helm.

The long tests give them to those tools themselves. They need a checkout of each, named
by KOLLA_ANSIBLE_DIR and OPENSTACK_HELM_DIR, and ansible-playbook and helm on PATH.
"""

import base64
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jinja2
import pytest
import yaml

from nova_holistic.wire import SERVICE_TYPE
from tests.deployment import ROOT

KOLLA = ROOT / "deploy/kolla-ansible"
HELM = ROOT / "deploy/openstack-helm"
SECRET = "s" * 40
SERVICE_USER = """
[service_user]
auth_type = password
auth_url = http://keystone.invalid/v3
username = nova
"""
#: Prints what Nova and the API make of the files. Nova's options are global.
READ = """
import json, sys
import nova.conf
from keystoneauth1 import loading
from nova_holistic import conf as ours
conf = nova.conf.CONF
ours.register_opts(conf)
conf([], default_config_files=sys.argv[1:])
auth = loading.load_auth_from_conf_options(conf, "vendordata_dynamic_auth")
api = conf.holistic_api
print(json.dumps({
    "targets": conf.api.vendordata_dynamic_targets,
    "is_dynamic": "DynamicJSON" in conf.api.vendordata_providers,
    "user": auth._username,
    "api": [api.locality_secret, api.bind_host, api.bind_port],
    "store": conf.holistic_database.connection or conf.api_database.connection,
}))
"""
#: Stands in for Kolla's modules that need a container engine, and records their calls.
RECORDER = """#!/usr/bin/python3
# WANT_JSON
import json, sys
call = json.load(open(sys.argv[1]))
with open({log!r}, "a") as log:
    print(json.dumps(call), file=log)
print(json.dumps({{"changed": call.get("name") == "nova_holistic_api"}}))
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def read(folder, *texts):
    paths = [folder / f"{nth}.conf" for nth in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return json.loads(run(sys.executable, "-c", READ, *paths))


def checkout(variable, program):
    if not (os.environ.get(variable) and shutil.which(program)):
        pytest.skip(f"needs {variable} and {program}")
    return Path(os.environ[variable])


def test_kollas_options_are_ones_that_nova_and_the_api_read(tmp_path):
    variables = {
        "nova_holistic_internal_endpoint": "http://vip:8791",
        "nova_holistic_api_port": "8791",
        "nova_holistic_locality_secret": SECRET,
        "api_interface_address": "192.0.2.1",
        "openstack_cacert": "",
    }
    for_all, for_api = (
        jinja2.Template(path.read_text(), undefined=jinja2.StrictUndefined).render(
            variables
        )
        for path in (KOLLA / "config/nova.conf", KOLLA / "config/nova/nova-api.conf")
    )

    assert SECRET not in for_all
    assert read(tmp_path, SERVICE_USER, for_all, for_api) == {
        "targets": ["holistic@http://vip:8791/v1/vendordata"],
        "is_dynamic": True,
        "user": "nova",
        "api": [SECRET, "192.0.2.1", 8791],
        "store": None,
    }


def test_helms_vendordata_target_is_the_apis_service():
    values = yaml.safe_load((HELM / "api.yaml").read_text())
    endpoint = values["endpoints"][SERVICE_TYPE]
    address = f"{endpoint['hosts']['default']}:{endpoint['port']['api']['default']}"

    target = values["conf"]["nova"]["api"]["vendordata_dynamic_targets"]

    assert target == f"holistic@http://{address}/v1/vendordata"


def test_each_way_to_start_the_api_names_an_installed_command():
    unit = (ROOT / "deploy/systemd/nova-holistic-api.service").read_text()
    plays = yaml.safe_load((KOLLA / "nova-holistic-api.yml").read_text())

    for line in (unit.split("ExecStart=")[1], plays[1]["vars"]["start"]["command"]):
        program, *words = shlex.split(line.splitlines()[0])
        usage = run(Path(sys.executable).with_name(program), "--help")
        assert all(word in usage for word in words if word.startswith("--"))


@pytest.mark.long
def test_kolla_ansible_starts_balances_and_registers_the_api(tmp_path):
    source = checkout("KOLLA_ANSIBLE_DIR", "ansible-playbook")
    plays = shutil.copytree(source / "ansible", tmp_path / "ansible")
    etc = shutil.copytree(KOLLA, tmp_path / "etc")
    shutil.copy(KOLLA / "nova-holistic-api.yml", plays)
    node, log = tmp_path / "node", tmp_path / "calls"
    (node / "haproxy/services.d").mkdir(parents=True)
    for module in ("kolla_container", "kolla_toolbox"):
        (plays / f"library/{module}.py").write_text(RECORDER.format(log=str(log)))
    configure = {"include_role": {"name": "nova", "tasks_from": "config"}}
    (plays / "both.yml").write_text(
        json.dumps(
            [
                {"hosts": "nova-api", "tasks": [configure]},
                {"import_playbook": "nova-holistic-api.yml"},
            ]
        )
    )
    passwords = yaml.safe_load((source / "etc/kolla/passwords.yml").read_text())
    variables = {name: "x" for name, value in passwords.items() if value is None} | {
        "nova_holistic_locality_secret": SECRET,
        "CONFIG_DIR": str(etc),
        "node_config_directory": str(node),
        "kolla_action": "deploy",
        "network_interface": "lo",
        "kolla_internal_vip_address": "192.0.2.1",
        "kolla_external_vip_address": "192.0.2.2",
        "kolla_enable_tls_external": True,
        "ansible_become": False,
        "ansible_python_interpreter": sys.executable,
        "config_owner_user": str(os.getuid()),
        "config_owner_group": str(os.getgid()),
    }

    run(
        *("ansible-playbook", "-i", plays / "inventory/all-in-one", plays / "both.yml"),
        *("-e", json.dumps(variables), "-e", f"@{etc}/globals.d/nova-holistic.yml"),
        env=os.environ | {"PYTHONPATH": str(source)},
        stdin=subprocess.DEVNULL,
    )

    calls = [json.loads(line) for line in log.read_text().splitlines()]
    (started,) = (c for c in calls if c.get("action", "").startswith("recreate"))
    assert "/nova-scheduler:" in started["image"]
    assert started["image"].endswith("-holistic")
    assert started["healthcheck"]["test"][1].endswith(" http://127.0.0.1:8790")
    # Follow nova.conf from the host, through the mount, to the container's copy.
    start = json.loads((node / "nova-holistic-api/config.json").read_text())
    inside = Path(start["config_files"][0]["source"])
    mounts = {Path(v.split(":")[1]): v.split(":")[0] for v in started["volumes"]}
    found = read(tmp_path, Path(mounts[inside.parent], inside.name).read_text())
    assert found["api"] == [SECRET, "127.0.0.1", 8790] and found["user"] == "nova"
    assert found["targets"] == ["holistic@http://192.0.2.1:8790/v1/vendordata"]
    scheduler = read(tmp_path, (node / "nova-scheduler/nova.conf").read_text())
    assert scheduler["store"].endswith("/nova_api")
    catalog = [call["module_args"] for call in calls if "module_args" in call]
    assert catalog[0]["service_type"] == SERVICE_TYPE
    urls = [each["url"] for each in catalog[1:]]
    assert urls == ["http://192.0.2.1:8790", "https://192.0.2.2:8790"]
    proxy = (node / "haproxy/services.d/nova-holistic-api.cfg").read_text()
    assert "bind 192.0.2.2:8790 ssl" in proxy and " 127.0.0.1:8790 check" in proxy


@pytest.mark.long
@pytest.mark.parametrize("has_tls", [False, True], ids=["plain", "TLS and taints"])
def test_helm_renders_the_api_its_service_and_its_endpoints(tmp_path, has_tls):
    source = checkout("OPENSTACK_HELM_DIR", "helm")
    chart = shutil.copytree(source / "nova", tmp_path / "nova")
    shutil.copytree(source / "helm-toolkit", chart / "charts/helm-toolkit")
    more = (
        "-f",
        source / "values_overrides/nova/tls.yaml",
        "--set",
        "pod.tolerations.nova.enabled=true",
    )

    text = run(
        *("helm", "template", "nova", chart, "--namespace", "openstack"),
        *("-f", HELM / "values.yaml", "-f", HELM / "api.yaml"),
        *("--set", f"holistic.locality_secret={SECRET}"),
        *(more if has_tls else ()),
    )

    made = {
        (o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(text) if o
    }

    def files(secret):
        data = made["Secret", secret]["data"]
        return {
            name: base64.b64decode(each or "").decode() for name, each in data.items()
        }

    template = made["Deployment", "nova-holistic-api"]["spec"]["template"]
    pod, service = template["spec"], made["Service", "nova-holistic-api"]["spec"]
    (container,) = pod["containers"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    assert {mount["name"] for mount in container["volumeMounts"]} == volumes.keys()
    assert ("ServiceAccount", pod["serviceAccountName"]) in made
    assert container["image"] == "nova:holistic"
    assert service["selector"] == template["metadata"]["labels"]
    snippets = [
        text
        for each in volumes["nova-etc-snippets"]["projected"]["sources"]
        for text in files(each["secret"]["name"]).values()
    ]
    etc = files("nova-etc")
    found = read(tmp_path, etc["nova.conf"], *snippets)
    assert found["api"] == [SECRET, "0.0.0.0", service["ports"][0]["port"]]
    assert (
        found["user"]
        and found["is_dynamic"]
        and found["store"].partition("?")[0].endswith("/nova")
    )
    assert SECRET not in etc["nova-compute.conf"]
    (tmp_path / "logging.conf").write_text(etc["logging.conf"])
    script = (
        "from oslo_config.cfg import CONF; from oslo_log import log;"
        "log.register_options(CONF); CONF(['--log-config-append=logging.conf']);"
        "log.setup(CONF, 'nova'); log.getLogger('nova_holistic.api').info('heard')"
    )
    assert "heard" in run(sys.executable, "-c", script, cwd=tmp_path)
    job = made["Job", "holistic-ks-endpoints"]["spec"]["template"]["spec"]
    urls = {
        e["value"]
        for c in job["containers"]
        for e in c["env"]
        if e["name"] == "OS_SERVICE_ENDPOINT"
    }
    assert urls == {"http://nova-holistic-api.openstack.svc.cluster.local:8790"}
    assert ("Job", "holistic-ks-service") in made
    assert ("tolerations" in job) == ("tolerations" in pod) == has_tls
