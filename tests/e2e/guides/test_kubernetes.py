"""doc/kubernetes.rst. No controller runs: the tests send what its source sends."""

import contextlib
import os
import secrets
from pathlib import Path

import pytest
import requests
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from nova_holistic.sandbox.client import HOST, IMAGE_NAME
from tests.e2e.guides import EXAMPLES, client
from tests.e2e.harness import rack_of, shape
from tests.servers import eventually, free_port, serve

TEMPLATE = (EXAMPLES / "kubernetes/control-plane.yaml").read_text()
DEFINITION = (
    "config/crd/bases/infrastructure.cluster.x-k8s.io_openstackmachinetemplates.yaml"
)


@pytest.fixture
def machine(cloud, network):
    """Returns what CAPO's ``createInstanceImpl`` sends for one more machine."""
    spec = yaml.safe_load(TEMPLATE)["spec"]["template"]["spec"]
    assert spec["image"]["filter"]["name"] == IMAGE_NAME
    group = cloud.group("anti-affinity")
    hints = {
        each["name"]: each["value"][each["value"]["type"].lower()]
        for each in spec["schedulerHintAdditionalProperties"]
    }
    neutron = cloud.demo.network

    def request():
        port = {"network_id": network, "tenant_id": neutron.get_project_id()}
        key = neutron.post("/v2.0/ports", json={"port": port}).json()["port"]["id"]
        cloud.undo.callback(neutron.delete, f"/v2.0/ports/{key}")
        networks = [{"port": key}]
        return {
            "group": group,
            "hints": hints,
            "flavor": spec["flavor"],
            "networks": networks,
        }

    return request


@pytest.mark.long
def test_a_rollout_needs_a_fourth_rack_or_no_surge(cloud, machine):
    with cloud.only("r1", "r2", "r3"):
        first, *others = [cloud.boot(**machine())[0] for _ in range(3)]
        assert shape([first, *others]) == [1, 1, 1]
        assert "holistic:rack:max_servers=1" in cloud.refused(**machine())

        cloud.demo.delete([first["id"]])
        (replacement,) = cloud.boot(**machine())
        assert rack_of(replacement[HOST]) == rack_of(first[HOST])

    (surge,) = cloud.boot(**machine())
    assert rack_of(surge[HOST]) == "r4"


@pytest.mark.long
def test_magnums_flavor_lets_a_rollout_finish_on_three_racks(cloud, example):
    example("kubernetes/magnum-flavor.sh", user="admin")
    flavors = cloud.demo.compute.get("/flavors").json()["flavors"]
    (flavor,) = [each["id"] for each in flavors if each["name"] == "k8s.control"]
    # magnum-cluster-api always sends this hint, as a JSON boolean.
    hints = {"different_failure_domain": False}
    request = {"group": cloud.group(), "flavor": flavor, "hints": hints}

    with cloud.only("r1", "r2"):
        servers = [cloud.boot(**request)[0] for _ in range(2)]
        assert "holistic:rack" in cloud.refused(**request)
    with cloud.only("r1", "r2", "r3"):
        servers += cloud.boot(**request)
        assert shape(servers) == [1, 1, 1]
        assert shape(servers + cloud.boot(**request)) == [2, 1, 1]


@pytest.mark.long
def test_magnums_label_keeps_machines_in_different_failure_domains(cloud):
    cloud.label(["r1-h1", "r1-h2"], failure_domain="a")
    cloud.label(["r2-h1"], failure_domain="b")
    request = {"group": cloud.group(), "hints": {"different_failure_domain": True}}

    assert shape(cloud.boot(**request) + cloud.boot(**request)) == [1, 1]
    assert "failure_domain=anti-affinity" in cloud.refused(**request)


@contextlib.contextmanager
def kubernetes(folder):
    """A real API server on loopback. Yields a function that calls it."""
    etcd_port, peer_port, port = free_port(), free_port(), free_port()
    etcd, peer = (f"http://127.0.0.1:{each}" for each in (etcd_port, peer_port))
    token = secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    (folder / "signing.key").write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    store = [
        *("etcd", f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"),
        f"--listen-peer-urls={peer}",
    ]
    api = [
        *(str(client("kube-apiserver")), f"--etcd-servers={etcd}", "--cert-dir=."),
        *("--bind-address=127.0.0.1", f"--secure-port={port}"),
        *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *("--token-auth-file=tokens.csv", "--service-account-issuer=test"),
        "--service-account-key-file=signing.key",
        "--service-account-signing-key-file=signing.key",
    ]
    with (
        serve(store, folder, etcd_port),
        serve(api, folder, port),
        requests.Session() as http,
    ):
        http.trust_env = False
        http.verify = str(folder / "apiserver.crt")
        http.headers["Authorization"] = f"Bearer {token}"
        http.headers["Content-Type"] = "application/yaml"

        def call(method, path, text=None):
            return http.request(method, f"https://127.0.0.1:{port}{path}", data=text)

        eventually(lambda: call("GET", "/readyz").ok, "a ready API server")
        yield call


@pytest.mark.long
def test_kubernetes_accepts_the_template_under_capos_definition(tmp_path):
    if not (checkout := os.environ.get("CAPO_DIR")):
        pytest.skip("needs CAPO_DIR, a checkout of cluster-api-provider-openstack")
    version = yaml.safe_load(TEMPLATE)["apiVersion"]
    templates = f"/apis/{version}/namespaces/default/openstackmachinetemplates"
    strictly = f"{templates}?dryRun=All&fieldValidation=Strict"

    with kubernetes(tmp_path) as call:
        definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        defined = call("POST", definitions, Path(checkout, DEFINITION).read_bytes())
        assert defined.ok, defined.text
        eventually(lambda: call("GET", templates).ok, "the new resource")

        accepted = call("POST", strictly, TEMPLATE)
        misspelt = call("POST", strictly, TEMPLATE.replace("HintAdd", "HintsAdd"))
        mistyped = call("POST", strictly, TEMPLATE.replace("Number", "String"))

    assert accepted.status_code == 201, accepted.text
    assert "unknown field" in misspelt.text
    assert "string is required" in mistyped.text
