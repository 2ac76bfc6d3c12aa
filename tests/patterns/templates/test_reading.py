"""What the reader finds in a template, and what it refuses."""

import json
from pathlib import Path

import pytest

from nova_holistic.model.errors import InputError
from nova_holistic.patterns import groups, reading, rendering
from nova_holistic.patterns.hot.inputs import StackInputs
from nova_holistic.patterns.pattern import QosRule
from tests.patterns.templates.helpers import (
    CASES,
    group,
    read,
    request,
    request_of,
    server,
    template,
    typed,
)

UUID = "0e6b4f0c-6c56-4f5e-8d0e-3a4b5c6d7e8f"


def ref(name):
    return {"get_resource": name}


def refusal(asked, **options):
    with pytest.raises(InputError) as caught:
        read(asked, **options)
    return str(caught.value)


@pytest.mark.parametrize("name", CASES)
def test_the_servers_of_a_template(name):
    case = CASES[name]

    pattern = read(request_of(case))

    assert case.get("held", {}) == {
        role.server(nth): "@".join(filter(None, (role.flavor.name, role.zone)))
        for role in pattern.roles.values()
        for nth in range(role.size)
    }
    assert case.get("groups", {}) == {
        name: role.group.name for name, role in pattern.roles.items() if role.group
    }
    assert [each.name for each in pattern.not_held] == list(case.get("not_held", ()))
    for each in pattern.not_held:
        count, reason = case["not_held"][each.name]
        assert each.count == count and reason in each.reason


@pytest.mark.parametrize(
    "text",
    [
        "heat_template_version: 2016-10-14\nresources:\n"
        "  a: {type: Some::Plugin}\n  b: {type: Some::Plugin}\n"
        "  a: {type: OS::Nova::Server, properties: {flavor: big, flavor: 7}}\n",
        '{"heat_template_version": "ocata", "resources": {"a": {"properties":\n'
        '\t{"flavor": "big", "flavor": 7}, "type": "OS::Nova::Server"}}}',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_last_of_a_repeated_key_counts(save, text, encoding):
    pattern = reading.read(reading.source_of(save(text.encode(encoding))))

    assert pattern.roles["a"].flavor.name == "7"


def test_a_server_that_is_not_held_shares_its_groups_rules():
    def member(flavor, **hints):
        return server(flavor, scheduler_hints={"group": ref("apart"), **hints})

    late = {"get_attr": ["random", "value"]}
    pattern = read(
        request(
            resources={
                "apart": typed("OS::Nova::ServerGroup"),
                "random": typed("OS::Heat::RandomString"),
                "known": member("small", **{"holistic:rack": "anti-affinity"}),
                "late": member(late, **{"holistic:zone": "affinity"}),
            }
        )
    )

    rendered = rendering.render(pattern, rendering.Tokens({"known": "T"}))["resources"]

    rules = {"holistic:rack": "anti-affinity", "holistic:zone": "affinity"}
    for name, token in (("known", "T.0"), ("late", "T.other")):
        hints = rendered[name]["properties"]["scheduler_hints"]
        assert hints == {"group": ref("apart"), **rules, "holistic:hold": token}
    assert (pattern.not_held[0].file, pattern.not_held[0].line) == ("top.yaml", 21)


def test_a_server_group_from_outside():
    pattern = read(
        request(
            resources={
                "old": {"type": "OS::Nova::ServerGroup", "external_id": UUID},
                "a": server(scheduler_hints={"group": ref("old")}),
                "b": server(scheduler_hints={"group": UUID}),
            }
        )
    )

    assert list(groups.outside(pattern)) == [UUID]
    assert pattern.roles["a"].group == pattern.roles["b"].group


def test_ports_are_found_through_nested_templates():
    inner = template(
        parameters={"ports": {"type": "comma_delimited_list"}},
        resources={
            "s": server(
                networks={
                    "repeat": {
                        "for_each": {"%p": {"get_param": "ports"}},
                        "template": {"port": "%p"},
                    }
                }
            )
        },
    )
    address = {"subnet_id": "rack-1", "ip_address": "10.0.0.9"}
    resources = {
        "net": typed("OS::Neutron::ProviderNet", physical_network="phys", name="mine"),
        "gold": typed("OS::Neutron::QoSPolicy"),
        "rule": typed(
            "OS::Neutron::QoSMinimumBandwidthRule", policy=ref("gold"), min_kbps=5
        ),
        "fast": typed("OS::Quantum::Port", network="mine", qos_policy=ref("gold")),
        "fixed": typed("OS::Neutron::Port", network_id="routed", fixed_ips=[address]),
        "inner": typed("inner.yaml", ports=[ref("fast"), ref("fixed"), "mgmt"]),
        "plain": server(networks=[{"uuid": "public"}]),
    }

    roles = read(request(resources=resources, files={"inner.yaml": inner})).roles

    (fast, fixed, existing), (plain,) = roles["inner.s"].ports, roles["plain"].ports
    assert (fast.network, fast.physical_network) == (None, "phys")
    assert fast.qos_policy == [QosRule("minimum_bandwidth", "egress", 5)]
    ((subnet, ip),) = fixed.fixed_ips
    assert (fixed.network.name, subnet.name, ip) == ("routed", "rack-1", "10.0.0.9")
    assert existing.existing.name == "mgmt" and not fixed.is_created_by_nova
    assert plain.network.name == "public" and plain.is_created_by_nova


def test_a_network_whose_segments_the_stack_creates_is_not_guessed():
    resources = {
        "net": typed("OS::Neutron::Net"),
        "part": typed("OS::Neutron::Segment", network=ref("net")),
        "subnet": typed("OS::Neutron::Subnet", network_id=ref("net")),
        "s": server(networks=[{"subnet": ref("subnet")}]),
    }

    (entry,) = read(request(resources=resources)).not_held

    assert "segments" in entry.reason


def test_a_volumes_rule_is_refused_if_its_server_is_not_held():
    resources = {
        "v": typed(
            "OS::Cinder::Volume", size=1, scheduler_hints={"holistic:near": "rack"}
        ),
        "s": server(
            {"get_attr": ["v", "size"]},
            block_device_mapping_v2=[{"volume_id": ref("v")}],
        ),
    }

    assert "a rule, but its server is not held" in refusal(request(resources=resources))


def test_only_the_parameters_that_placement_reads_are_needed_and_kept():
    text = {"type": "string"}
    inner = template(
        parameters={"flavor": text, "image": text, "key": text},
        resources={
            "s": server(
                {"get_param": "flavor"},
                image={"get_param": "image"},
                user_data={"get_param": "key"},
            )
        },
    )
    asked = request(
        parameters={"size": text, "secret": text},
        resources={
            "a": typed(
                "in.yaml", flavor={"get_param": "size"}, key={"get_param": "secret"}
            )
        },
        files={
            "in.yaml": inner,
            "site.env": {"parameter_defaults": {"image": "alma", "key": "hunter2"}},
        },
    )
    options = {"environment_files": ["site.env"]}

    cause = "top.yaml, line 10: flavor: the parameter 'size' has no value"
    assert refusal(asked, **options) == cause
    assert "no value" in read(asked, needs_values=False, **options).not_held[0].reason

    asked["parameters"] = {"size": "large", "secret": "hunter2"}
    rendered = rendering.render_stack(read(asked, **options), rendering.Tokens())
    assert rendered.environment == {
        "parameters": {"size": "large"},
        "parameter_defaults": {"image": "alma"},
    }
    assert "hunter2" not in repr(rendered)


@pytest.mark.parametrize(
    ("inner", "message"),
    [
        (None, "top.yaml, line 4: type: the file 'a.yaml' was not sent with it"),
        ("", "top.yaml, line 4: type: 'a.yaml' has no heat_template_version"),
        ("a: [\n", "a.yaml, line 2: "),
        ("\ud800", "a.yaml, line 1: "),
        (template("2031-01-01"), "a.yaml, line 1: heat_template_version: expected"),
        (template(resources=[1]), "a.yaml, line 2: resources: expected a mapping"),
        (template(resources={"s": 1}), "a.yaml, line 3: s: expected a mapping"),
        (
            template(resources={"s": server([])}),
            "a.yaml, line 6: flavor: expected text",
        ),
        (
            template(resources={"s": server({"str_split": 1})}),
            "a.yaml, line 6: flavor: Heat",
        ),
        (template(resources={"s": typed("a.yaml")}), "'a.yaml' includes itself"),
        (
            template(resources={"s": group(0, typed("http://example.org/b.yaml"))}),
            "a.yaml, line 8: type: the file 'http://example.org/b.yaml' was not sent",
        ),
        (
            template(outputs={"o": {"value": {"get_file": __file__}}}),
            "a.yaml, line 4: value: the file ",
        ),
        (
            template(
                conditions={"c": {"not": "c"}},
                resources={"s": {**server(), "condition": "c"}},
            ),
            "a.yaml, line 3: c: the condition depends on itself",
        ),
        (
            template(
                resources={
                    "v": typed("OS::Heat::Value", value={"get_attr": ["v", "value"]}),
                    "s": server({"get_attr": ["v", "value"]}),
                }
            ),
            "its values depend on each other in a cycle",
        ),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(inner, message):
    files = {} if inner is None else {"a.yaml": inner}

    assert message in refusal(request(resources={"a": typed("a.yaml")}, files=files))


def test_deep_json_is_refused():
    deep = json.loads('{"a":' * 700 + "1" + "}" * 700)
    asked = request(files={"deep.env": json.dumps({"resource_registry": deep})})

    assert "deep.env: it is nested more" in refusal(
        asked, environment_files=["deep.env"]
    )
    asked["environment"] = {"resource_registry": deep}
    assert "environment: it is nested more than 50 deep" in refusal(asked)


def test_the_computed_template_of_an_empty_group_must_be_sent():
    asked = request(
        parameters={"kind": {"type": "string", "default": "http://example.org/a.yaml"}},
        resources={"g": group(0, typed({"get_param": "kind"}))},
    )

    assert "was not sent" in refusal(asked)


def test_a_cycle_in_the_registry_is_refused():
    asked = request(
        resources={"a": typed("A")},
        environment={"resource_registry": {"A": "B", "B": "A"}},
    )

    assert "maps 'A' back to itself" in refusal(asked)


def doubled(double):
    """Resources in which a value doubles sixty times."""
    resources = {"v0": typed("OS::Heat::Value", value="x")}
    for n in range(60):
        value = double({"get_attr": [f"v{n}", "value"]})
        resources[f"v{n + 1}"] = typed("OS::Heat::Value", value=value)
    return {**resources, "s": server({"get_attr": ["v24", "value"]})}


def nested(depth, count, member):
    return group(count, nested(depth - 1, count, member)) if depth else member


HUNDRED = list(map(str, range(100)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("resources", "message"),
    [
        (doubled(lambda v: [v, v]), "steps"),
        (doubled(lambda v: {"list_join": ["", [v, v, v]]}), "steps"),
        (
            doubled(
                lambda v: {"str_replace": {"template": "xxxx", "params": {"x": v}}}
            ),
            "steps",
        ),
        (
            {
                "s": server(
                    {
                        "repeat": {
                            "for_each": dict.fromkeys("abcde", HUNDRED),
                            "template": 1,
                        }
                    }
                )
            },
            "steps",
        ),
        ({"g": nested(4, 1000, typed("OS::Heat::None"))}, "steps"),
        ({"g": nested(2, 40, server())}, "there are 1,600 servers; the limit is 1,000"),
        ({"g": nested(11, 1, server())}, "nested more than 10 deep"),
    ],
)
def test_a_small_template_cannot_ask_for_much_work(resources, message):
    assert message in refusal(request(resources=resources))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (dict.fromkeys(map(str, range(1001)), ""), "1,001 files; the limit is 1,000"),
        ({"big": "x" * (2**20 + 1)}, "big: it is larger than the limit of 1 MiB"),
        (dict.fromkeys("abc", "x" * 700_000), "larger than the limit of 2 MiB"),
    ],
)
def test_the_limits_on_files(files, message):
    source = reading.source_of(Path("top.yaml"), "heat_template_version: rocky")

    with pytest.raises(InputError, match=message):
        reading.read(source, {}, StackInputs(files=files))


def test_copies_of_a_large_template_are_limited():
    inner = template(description="x" * 500_000, resources={"s": server()})
    uses = {name: typed("a.yaml") for name in "abcdefghi"}
    pattern = read(request(resources=uses, files={"a.yaml": inner}))

    with pytest.raises(InputError, match="over the limit of 4 MiB"):
        rendering.render(pattern, rendering.Tokens(dict.fromkeys(pattern.roles, "T")))


def with_aliases(times):
    """Its aliases add this many times 100,000 characters."""
    return f"parameter_defaults: {{a: &a {'x' * 100_000}, b: [{'*a,' * times}]}}"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"e": with_aliases(50)}, "e: with its aliases, it is over the limit of 4 MiB"),
        (dict.fromkeys("abcdefghij", with_aliases(35)), "steps"),
    ],
    ids=["one file", "many files"],
)
def test_the_text_that_aliases_repeat_is_limited(files, message):
    assert message in refusal(request(files=files), environment_files=list(files))


def test_a_parameter_without_a_declaration_is_refused():
    resources = {"s": server({"get_param": "f"})}
    asked = request(resources=resources, parameters={"f": None}, given={"f": "small"})

    assert "line 3: f: expected a mapping" in refusal(
        {**asked, "template": dict(sorted(asked["template"].items()))}
    )
