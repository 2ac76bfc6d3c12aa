"""The cloud file's keys for the scheduler's settings, policies and answers."""

import dataclasses
import json
import uuid

import pytest
import yaml
from oslo_config import cfg

from nova_holistic import conf
from nova_holistic.model import option_parsing
from nova_holistic.model.errors import InputError
from nova_holistic.model.settings import DEFAULTS
from nova_holistic.scheduler import configuration
from nova_holistic.snapshot import eligibility, omissions, reading, writing
from nova_holistic.snapshot.eligibility import SchedulerAnswer
from nova_holistic.snapshot.settings import settings_of
from nova_holistic.snapshot.state import SnapshotState
from tests.tools.helpers import EXAMPLE, group, host, racks

JSON = ("-f", "json")
GROUP = str(uuid.UUID(int=0xABC))
SSD = {"aggregate_instance_extra_specs:ssd": "true"}
NOT_ON_H1 = 'error(id) :- nova:servers(id=id, host_name="r1-h1")\n'
PLUGIN = {"scheduler": {"constraints": ["acme_power"]}}


def server(name="s", on=None, **fields):
    return {"name": name, "host": on, "resources": {"VCPU": 1}, **fields}


def hosts_of(result):
    return [each["host"] for each in result.json["placements"]]


def topics(result):
    return [each["what"] for each in result.json.get("left_out", ())]


def test_a_file_and_nova_conf_give_the_same_settings(save):
    options = {
        "topology_levels": "row,rack",
        "default_rules": "anti-affinity: rack=spread",
        "constraints": "oversubscription, project_rack_limit",
        "costs": "packing,wishes",
        "cost_multipliers": "packing:5",
        "solver": "cbc",
        "time_limit": "2.5",
        "max_size": "7",
        "max_racks_per_project": "1",
        "project_rack_level": "row",
        "relax_rules_on_evacuate": "True",
        "relaxed_groups": GROUP.upper(),
        "batch_window": "1",
    }
    lines = [f"{name} = {value}" for name, value in options.items()]
    text = "\n".join(["[holistic]", *lines, "[cinder]", "cross_az_attach = false"])
    nova_conf = cfg.ConfigOpts()
    conf.register_opts(nova_conf)
    nova_conf.register_opt(cfg.BoolOpt("cross_az_attach"), "cinder")
    nova_conf([], default_config_files=[str(save(text, "nova.conf"))])
    live = configuration.read(nova_conf).settings

    for given in (
        options | {"cross_az_attach": False},
        option_parsing.as_options(live),
    ):
        cloud = reading.read(save({"hosts": [], "scheduler": given}))
        assert settings_of(cloud) == live
    # A setting that is added later must be added to this test.
    for name in option_parsing.SETTING_NAMES:
        assert getattr(live, name) != getattr(DEFAULTS, name), name


def test_relaxed_groups_may_name_a_group_of_the_file(save):
    groups = [group(name="db"), group(name="web") | {"id": GROUP}, group(name="other")]
    content = {"scheduler": {"relaxed_groups": ["db", "web"]}, "groups": groups}

    cloud = reading.read(save(content | {"hosts": []}))

    assert settings_of(cloud).relaxed_groups == {"db", GROUP}


def test_a_secret_is_neither_kept_nor_written(save):
    secrets = {"volume_secret": "hunter2", "usage_url": "http://u:hunter2@127.0.0.1:1"}

    cloud = reading.read(save({"hosts": [], "scheduler": secrets}))

    assert "hunter2" not in writing.as_json(cloud)


def test_a_scheduler_with_no_levels_has_none_in_its_snapshot(save):
    cloud = reading.read(save({"hosts": [], "scheduler": {"max_size": 5}}))
    cloud.levels = []

    assert reading.read(save(writing.as_yaml(cloud))).levels == []


FAULTS = {
    "scheduler: {max_rack_per_project: 1}": "did you mean max_racks_per_project",
    "scheduler: {max_size: 0}": "max_size: Should be greater than or equal to 1",
    "scheduler: {time_limit: nan}": "time_limit: expected a number",
    "scheduler: {max_size: [1]}": "max_size: expected text, not a list",
    "scheduler: {costs: {a: b}}": "costs: expected text, not a mapping",
    "scheduler: {relax_rules_on_evacuate: maybe}": "relax_rules_on_evacuate: ",
    "scheduler: {cost_multipliers: {packing: 2}}": "Unknown cost in cost_multipliers",
    "scheduler: {max_racks_per_project: 1, constraints: []}": "needs project_rack",
    "scheduler: {relaxed_groups: [nobody]}": "no group is named 'nobody'",
    "scheduler: {topology_levels: [host]}": "'host' cannot be in topology_levels",
    "scheduler: {default_rules: 'affinity: row=spread'}": "Invalid default_rules",
    "scheduler: {topology_levels: [row]}\nlevels: [rack]": "give one of the two",
    "servers: [{name: s, eligibility: e9}]": "no answer is named 'e9'",
    "eligibility: [{name: e, only: [a], excluded: [b]}]": "only or excluded, not both",
    "policies: [{file: a.dl}]": "text is missing",
}


@pytest.mark.parametrize("text", FAULTS)
def test_a_fault_is_named_with_its_line(save, text):
    with pytest.raises(InputError, match="line 2: ") as caught:
        reading.read(save(f"hosts: []\n{text}"))

    assert FAULTS[text] in str(caught.value)


def test_plugins_that_are_not_installed_are_dropped_and_named(save):
    options = {
        "constraints": ["acme_power", "oversubscription"],
        "costs": ["acme_heat", "packing"],
        "cost_multipliers": {"acme_heat": 2, "packing": 3},
        "solver": "ACME",
    }

    cloud = reading.read(save({"hosts": [], "scheduler": options}))

    assert settings_of(cloud) == dataclasses.replace(
        DEFAULTS,
        constraints=("oversubscription",),
        costs=("packing",),
        cost_multipliers={"packing": 3},
    )
    found = [each.message for each in omissions.left_out(cloud)]
    assert [each.partition(" Installed are: ")[0] for each in found] == [
        "The constraint acme_power is not installed here, so it is ignored.",
        "The cost acme_heat is not installed here, so it is ignored.",
        "The solver ACME is not installed here, so highs is used.",
    ]


def test_a_misspelt_plugin_is_shown_the_nearest_one_first(save):
    options = {"constraints": ["project_rack_limt"]}
    cloud = reading.read(save({"hosts": [], "scheduler": options}))

    (omission,) = omissions.left_out(cloud)

    assert "Installed are: project_rack_limit, capacity, " in omission.message


def policed(**keys):
    return {"hosts": racks(1), "servers": [server(on="r1-h1")], **keys}


def test_the_files_policies_hold_unless_one_of_their_name_is_given(command, save):
    path = save(policed(policies=[{"file": "site.dl", "text": NOT_ON_H1}]))
    other, same = save(NOT_ON_H1, "other.dl"), save("allowed(1)", "site.dl")

    def broken(*words):
        findings = command("audit", "--cloud", path, *words, *JSON).json["findings"]
        return sorted(each["subject"] for each in findings)

    assert broken() == ["site"]
    assert broken("--policy", other) == ["other", "site"]
    assert broken("--policy", same) == []


@pytest.mark.parametrize("write", [writing.as_yaml, writing.as_json])
@pytest.mark.parametrize("text", ["", " \n", "// é \r\n\t" + NOT_ON_H1 * 100, "a(1)\n"])
def test_a_policys_text_survives_the_file(save, write, text):
    cloud = reading.read(save(policed(policies=[{"file": "a.dl", "text": text}])))

    (policy,) = reading.read(save(write(cloud))).policies

    assert policy.text == text


def test_policy_dir_is_read_beside_the_file_or_reported(command, save):
    save(NOT_ON_H1, "site.dl")
    options = {"policy_dir": "site.dl,gone.d", "policy_url": "http://127.0.0.1:1/"}

    result = command("audit", "--cloud", save(policed(scheduler=options)), *JSON)

    assert [each["subject"] for each in result.json["findings"]] == ["site"]
    assert topics(result) == ["policies", "policies"]


COMMANDS = {
    "audit": ("audit", "--cloud"),
    "policy query": ("policy", "query", "error", "--cloud"),
    "simulate": ("simulate",),
    "rebalance": ("rebalance", "--cloud"),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_no_command_gives_a_bare_all_clear(command, save, name):
    whole, partial = save(policed(), "whole.yaml"), save(policed(**PLUGIN))

    table = command(*COMMANDS[name], partial)

    assert table.status == 0 and "acme_power is not installed" in table.out
    assert "Left out: 1." in table.out.splitlines()[-1]
    assert topics(command(*COMMANDS[name], partial, *JSON)) == ["plugin"]
    assert "left_out" not in command(*COMMANDS[name], whole, *JSON).json
    assert "Left out" not in command(*COMMANDS[name], whole).out


def test_the_other_formats_say_what_was_left_out(command, save, tmp_path):
    note = {"what": "settings", "message": "No <API>."}
    cloud = ("--cloud", save(policed(left_out=[note])))
    page, policy = tmp_path / "audit.html", ("--policy", save(NOT_ON_H1, "a.dl"))

    audit = command("audit", *cloud, "-f", "csv", "--html", page)

    assert audit.out == "check,subject,message\n" and "No <API>." in audit.err
    assert "No &lt;API&gt;." in page.read_text()
    assert "<p>None.</p>" not in page.read_text()
    assert "No <API>." in command("policy", "query", "error", *cloud, "-f", "csv").err
    assert "\\ Left out: No <API>." in command("policy", "show-lp", *cloud, *policy).out


def test_only_a_command_that_places_servers_misses_the_filters(command, save):
    note = {"what": "filters", "message": "No API."}
    path = save({"hosts": racks(1), "servers": [server()], "left_out": [note]})

    assert topics(command("audit", "--cloud", path, *JSON)) == []
    assert topics(command("simulate", path, *JSON)) == ["filters"]


def test_a_snapshot_of_the_first_release_says_that_it_has_no_policies(command, save):
    content = {
        "hosts": [host("r1-h1", hypervisor_version=1000)],
        "servers": [server(on="r1-h1", id=GROUP, status="ACTIVE", user="u")],
    }

    result = command("audit", "--cloud", save(content), *JSON)

    assert (result.status, topics(result)) == (0, ["settings"])


def test_a_flavor_gives_a_server_its_size_and_extra_specs(command, save):
    hosts = [host("r1-h1", 64), host("r2-h1", 8, traits=["CUSTOM_FAST"])]
    flavor = {"name": "f", "vcpus": 6, "extra_specs": {"trait:CUSTOM_FAST": "required"}}
    servers = [{"name": name, "flavor": "f"} for name in "ab"]
    path = save({"hosts": hosts, "flavors": [flavor], "servers": servers})

    result = command("simulate", path, *JSON)

    assert (result.status, hosts_of(result), topics(result)) == (1, ["r2-h1"], [])


SIZES = {
    "plain": ({}, {"VCPU": 2, "MEMORY_MB": 512, "DISK_GB": 13}),
    "pinned": (
        {"hw:cpu_policy": "dedicated"},
        {"PCPU": 2, "MEMORY_MB": 512, "DISK_GB": 13},
    ),
    "GPUs": (
        {"resources1:VGPU": "1", "resources2:VGPU": "1"},
        {"VCPU": 2, "MEMORY_MB": 512, "DISK_GB": 13, "VGPU": 2},
    ),
    "bare metal": (
        {f"resources:{name}": "0" for name in ("VCPU", "MEMORY_MB", "DISK_GB")}
        | {"resources:CUSTOM_GOLD": "1"},
        {"CUSTOM_GOLD": 1},
    ),
}


@pytest.mark.parametrize("name", SIZES)
def test_a_flavors_size_is_what_nova_asks_of_placement(save, name):
    specs, expected = SIZES[name]
    flavor = {"vcpus": 2, "ram": 512, "disk": 10, "ephemeral": 1, "swap": 1025}
    content = {
        "hosts": [],
        "flavors": [{"name": "f", "extra_specs": specs, **flavor}],
        "servers": [{"name": "s", "flavor": "f"}],
    }

    assert reading.read(save(content)).servers[0].resources == expected


@pytest.mark.parametrize("flavors", [[], [{"name": "f"}]], ids=["unlisted", "no size"])
def test_a_server_of_unknown_size_is_not_placed(command, save, flavors):
    servers = [{"name": "s", "flavor": "f"}]
    path = save({"hosts": racks(1), "flavors": flavors, "servers": servers})

    result = command("simulate", path, *JSON)

    assert (result.status, hosts_of(result), topics(result)) == (1, [], ["size"])


def test_a_rule_added_to_a_flavor_does_not_reach_a_recorded_server(save):
    specs = {"holistic:rack": "spread", "trait:CUSTOM_NEW": "required", **SSD}
    recorded = server(id=GROUP, status="ACTIVE", flavor="f")
    content = {
        "hosts": [],
        "flavors": [{"name": "f", "extra_specs": specs}],
        "servers": [recorded, server("by hand", flavor="f")],
    }

    assert [s.extra_specs for s in reading.read(save(content)).servers] == [SSD, specs]


@pytest.mark.parametrize(
    ("wanted", "keys", "expected"),
    [
        ("true", {}, ["r2-h1"]),
        ("<or> nvme <or> true", {}, ["r2-h1"]),
        ("false", {}, []),
        ("false", {"scheduler": {"enabled_filters": ["ComputeFilter"]}}, ["r1-h1"]),
    ],
)
def test_aggregates_extra_specs_are_judged_by_novas_filter(
    command, save, wanted, keys, expected
):
    hosts = [host("r1-h1", 64), host("r2-h1", properties={"ssd": "true"})]
    servers = [server(extra_specs=dict.fromkeys(SSD, wanted))]

    result = command(
        "simulate", save({"hosts": hosts, "servers": servers} | keys), *JSON
    )

    assert (hosts_of(result), topics(result)) == (expected, [])


@pytest.mark.parametrize(
    ("fields", "keys", "expected"),
    [
        ({"extra_specs": {"hw:numa_nodes": "2"}}, {}, ["extra-spec"]),
        ({"extra_specs": {"ssd": "true"}}, {}, ["extra-spec"]),
        ({"extra_specs": {"quota:cpu_shares": "9", "hw:cpu_cores": "1"}}, {}, []),
        ({"image": GROUP}, {}, ["filters"]),
        ({"hints": {"build_near_host_ip": "10.0.0.1"}}, {}, ["filters"]),
        (
            {},
            {"hosts": [host("r1-h1", properties={"trait:A": "required"})]},
            ["filters"],
        ),
        (
            {},
            {"scheduler": {"enabled_filters": "ComputeFilter,JsonFilter"}},
            ["filters"],
        ),
    ],
)
def test_what_only_the_scheduler_can_judge_is_reported(
    command, save, fields, keys, expected
):
    path = save({"hosts": racks(1), "servers": [server(**fields)]} | keys)

    assert topics(command("simulate", path, *JSON)) == expected


def test_max_instances_is_a_capacity(command, save):
    hosts = [host("r1-h1", 64, max_instances=2), host("r1-h2", 2)]
    servers = [server("old", "r1-h1"), *map(server, "abcd")]

    result = command("simulate", save({"hosts": hosts, "servers": servers}), *JSON)

    assert sorted(hosts_of(result)) == ["r1-h1", "r1-h2", "r1-h2"]


@pytest.fixture
def snapshot(save):
    """A snapshot to edit. Its server may use only r2, and its flavor r2 and r3."""
    content = {
        "hosts": racks(3, hosts=1),
        "flavors": [{"name": "f", "vcpus": 1}],
        "servers": [server("old", "r2-h1", flavor="f", image="i", project="p")],
    }
    cloud = reading.read(save(content))
    answers = [
        SchedulerAnswer(cloud.servers, cloud.hosts[1:2]),
        SchedulerAnswer(cloud.flavors, cloud.hosts[1:]),
    ]
    eligibility.record(cloud, answers)
    return yaml.safe_load(writing.as_yaml(cloud))


def add_server(**fields):
    return lambda file: file["servers"].append({"name": "new", "flavor": "f", **fields})


def copy_host(row):
    return lambda file: file["hosts"].append(file["hosts"][row] | {"name": "copy"})


EDITS = {
    "none": (lambda file: None, "r2-h1", None),
    "a rule for the server": (
        lambda file: file["servers"][0].update(extra_specs={"holistic:rack": "spread"}),
        "r2-h1",
        None,
    ),
    "a copy of a host that passes": (copy_host(1), "r2-h1 copy", None),
    "a copy of a host that fails": (copy_host(0), "r2-h1", None),
    "a new host": (
        lambda file: file["hosts"].append(host("r4-h1")),
        "r2-h1 r4-h1",
        "not run on r4-h1",
    ),
    "a host gains a trait": (
        lambda file: file["hosts"][0].update(traits=["CUSTOM_A"]),
        "r1-h1 r2-h1",
        "not run on r1-h1",
    ),
    "a server like an old one": (add_server(image="i", project="p"), "r2-h1", None),
    "a server with only a flavor": (add_server(), "r2-h1 r3-h1", None),
    "a server with another image": (add_server(image="j"), "r2-h1 r3-h1", "no image"),
    "an old server gets another image": (
        lambda file: file["servers"][0].update(image="j"),
        "r2-h1 r3-h1",
        "no image",
    ),
    "a server with no flavor": (
        add_server(flavor=None, resources={"VCPU": 1}),
        "r1-h1 r2-h1 r3-h1",
        "answer on Nova's filters is missing",
    ),
    "a flavor gains an extra spec": (
        lambda file: (add_server()(file), file["flavors"][0].update(extra_specs=SSD)),
        "",
        "answer on Nova's filters is missing",
    ),
    "NUMA": (
        lambda file: file["eligibility"][0].update(needs_dry_run=True),
        "r2-h1",
        "NUMA and PCI",
    ),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edited_snapshot_uses_an_answer_or_says_that_it_could_not(
    save, snapshot, name
):
    edit, expected, complaint = EDITS[name]
    edit(snapshot)
    cloud = reading.read(save(snapshot))
    last = cloud.servers[-1]

    mask = SnapshotState(cloud).inventory.suits(last, None)

    assert [
        n.name for n, m in zip(cloud.hosts, mask, strict=True) if m
    ] == expected.split()
    messages = [each.message for each in omissions.left_out(cloud, [last])]
    assert [complaint in each for each in messages] == ([True] if complaint else [])


def test_answers_grow_with_the_classes_of_host_and_not_with_the_hosts(save):
    flavors = [{"name": f"f{nth}", "vcpus": 1} for nth in range(40)]
    cloud = reading.read(save({"hosts": racks(100, hosts=10), "flavors": flavors}))
    passing = [cloud.hosts[::2], cloud.hosts[::3], cloud.hosts, []]

    eligibility.record(
        cloud,
        [SchedulerAnswer([f], passing[nth % 4]) for nth, f in enumerate(cloud.flavors)],
    )

    text = writing.as_json(cloud)
    assert len(json.dumps(json.loads(text)["eligibility"])) < 200
    again = reading.read(save(text))
    table = eligibility.EligibilityTable(again)
    for answer, nodes in zip(again.eligibility, passing, strict=True):
        assert table.passing(answer).tolist() == [n in nodes for n in cloud.hosts]


def test_the_example_does_what_its_comments_say(command):
    result = command("simulate", EXAMPLE.with_name("cloud-with-scheduler.yaml"), *JSON)

    assert result.json["placements"] == [{"server": "db-0", "host": "h3"}]
    assert [each["server"] for each in result.json["refusals"]] == ["db-1"]
    assert not topics(result)
