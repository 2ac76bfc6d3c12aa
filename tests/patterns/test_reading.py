"""Bad patterns get a message with the line, and good ones agree with the schema."""

import jsonschema
import pytest
import yaml

from nova_holistic.patterns import native, reading
from tests.patterns.helpers import EXAMPLE, TEMPLATE

BOMB = "x-0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


def refusal(command, save, original, old, new):
    text = original.read_text()
    assert old in text
    result = command("pattern", "render", save(text.replace(old, new, 1)))
    assert (result.status, result.out) == (2, "")
    return result.err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("count: 3", "cuont: 3", "line 5: cuont: unknown key; did you mean count?"),
        ("count: 3", "count: 3\n    count: 4", "line 6: duplicate key 'count'"),
        ("count: 3", "count: 1000000000", "line 5: count: it must be from 1 to 1,000"),
        ("count: 3", "count: 0", "line 5: count: it must be from 1"),
        ("count: 3", "count: 1000", "line 3: servers: there are 1,001 servers"),
        ("name: shop", BOMB, "line 6: aliases add over 50,000 values"),
        ("name: shop", "name: " + "[" * 100, "line 2: it is nested more than 20"),
        ("name: shop", "name: a;b", "line 2: name: 'a;b' will not do as a name"),
        ("name: shop", "version: 2", "line 2: version: this release reads version 1"),
        ("    flavor: m1.small\n", "", "line 11: web: flavor is missing"),
        ("rack: spread", "rack: sprad", "line 8: rack: Unknown value 'sprad'"),
        ("rack: spread", "rak: spread", "line 8: rak: Unknown key"),
        ("rack: spread", "partitions: 33", "line 8: partitions: holistic:partitions"),
        ("rack: spread", "partition: a/b", "line 8: partition: holistic:partition ta"),
        ("count: 3", "group: a b", "line 5: group: 'a b' will not do as a name"),
        ("rack: spread", "rack: ", "line 8: rack: it is empty"),
        ("rack: spread", "'rack:in': r1", "line 8: rules: Only a group's rules"),
        ("host: anti-affinity", "host: affinity", "line 8: rules: There is a contra"),
        ("near: rack", "near: rak", "line 10: near: no level is named 'rak'"),
        ("near: rack", "apart: {wal: pool}", "line 10: data: no volume is named"),
        ("size: 100", "size: 100G", "line 10: size: expected a number"),
        ("[web, db]", "[web, dv]", "line 15: between: no role is named 'dv'; did you"),
        ("[web, db]", "[web]", "line 15: between: name two roles"),
        ("database.url", "database.uri", "line 24: db_urls: no output of database is"),
        ("database.url", "databse.url", "line 24: db_urls: no component is named"),
        ("{db_urls:", "{PATH:", "line 24: PATH: 'PATH' will not do as a name"),
        ("server: web", "server: www", "line 23: server: no role is named 'www'"),
        (
            "outputs: [url]",
            "outputs: [url]\n    after: grant",
            "a cycle: database waits for grant waits for app waits for database",
        ),
        (
            "links:",
            "rules:\n  - {between: [db, web], rack: spread}\nlinks:",
            "line 15: rack: expected affinity or anti-affinity",
        ),
        (
            "links:",
            "rules:\n  - {between: [db, web], pool: affinity}\nlinks:",
            "line 15: pool: no level is named 'pool'",
        ),
    ],
)
def test_a_bad_pattern(command, save, old, new, message):
    assert message in refusal(command, save, EXAMPLE, old, new)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "OS::Nova::Server\n",
            "nested.yaml\n",
            "line 10: nested.yaml: cannot read it",
        ),
        ("m1.large", "{get_attr: [a, b]}", "line 12: flavor: no resource is named 'a'"),
        ("m1.large", "{get_param: kind}", "line 12: flavor: no parameter is named"),
        ("m1.large", "{get_file: f}", "line 12: f: cannot read it"),
        (
            "apart}}",
            "apart},\n            holistic:partitions: 0}",
            "line 27: holistic",
        ),
        ("apart}}", "apart}, holistic:rack: partition}", "line 26: holistic:rack: ho"),
        ("default: 2", "default: 5000", "line 19: count: the limit is 1,000"),
        ("group: {get_resource: apart}", "a: b", "Add the hint group: {get_resource"),
        ("  master:\n", "  master:\n    condition: c\n", "line 10: condition: no cond"),
        ("{get_resource: master}", "uuid", "line 30: properties: it has a rule, but"),
        ("allocate_network: auto", "port: p", "line 15: networks: only one server"),
        ("size: 10", "size: 10\n      snapshot_id: s", "snapshot_id: Cinder keeps it"),
        ("m1.large", "!!python/name:os.system", "line 12: it has a tag"),
        ("m1.large", "!!set {a}", "line 12: it has a tag"),
        ("m1.large", "!!bool maybe", "it has a tag or a value"),
        ("m1.large", "1" + ":1" * 101, "line 12: it has a tag or a value"),
        ("{group: {get_resource: apart}}", "[x]", "line 26: scheduler_hints: expected"),
        ("m1.large", ".nan", "it has a tag or a value"),
    ],
)
def test_a_mistake_in_a_template_is_named(command, save, old, new, message):
    assert message in refusal(command, save, TEMPLATE, old, new)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: f"---\n{text}\n...\n",
        lambda text: text.replace("host: anti-affinity", "Host: Anti_Affinity"),
        lambda text: yaml.safe_load(text),
    ],
)
def test_a_file_as_people_save_it(command, save, change):
    clean = command("pattern", "render", EXAMPLE).out

    assert command("pattern", "render", save(change(EXAMPLE.read_text()))).out == clean


def test_the_schema_takes_the_example():
    jsonschema.Draft202012Validator.check_schema(native.schema())

    jsonschema.validate(yaml.safe_load(EXAMPLE.read_text()), native.schema())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("links:", "link:"),
        ("count: 3", "cuont: 3"),
        ("count: 3", "count: 1001"),
        ("name: shop", "name: a;b"),
        ("name: shop", "version: 2"),
        ("    flavor: m1.small\n", ""),
        ("size: 100", "size: 100G"),
        ("near: rack", "near: [rack]"),
        ("[web, db]", "[web]"),
        ("database.url", "database"),
        ("{db_urls:", "{PATH:"),
        ("outputs: [url]", "outputs: [url, show]"),
        ("links:", "rules:\n  - {between: [db, web], rack: spread}\nlinks:"),
        ("links:", "rules:\n  - {between: [db, web]}\nlinks:"),
    ],
)
def test_the_schema_and_the_reader_refuse_the_same(command, save, old, new):
    refusal(command, save, EXAMPLE, old, new)

    with pytest.raises(jsonschema.ValidationError):
        changed = yaml.safe_load(EXAMPLE.read_text().replace(old, new, 1))
        jsonschema.validate(changed, native.schema())


@pytest.mark.parametrize(
    ("fields", "is_valid"),
    [
        ({"description": ""}, True),
        ({"description": 5}, False),
        ({"components": {"c": {"server": "a", "run": True}}}, True),
        ({"components": {"c": {"server": "a", "run": 5}}}, False),
    ],
)
def test_the_schema_keeps_the_types_of_version_1(fields, is_valid):
    pattern = {"servers": {"a": {"flavor": "f", "image": "i"}}, **fields}

    validator = jsonschema.Draft202012Validator(native.schema())

    assert validator.is_valid(pattern) == is_valid


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("[1, '1', 010, 0x10, 1.5, 1_000]", [1, "1", 8, 16, 1.5, 1000]),
        ("[yes, 'yes', Off, ~, 'null']", [True, "yes", False, None, "null"]),
        ("[2021-04-16, !!str 5, !!int '5']", ["2021-04-16", "5", 5]),
        ("{80: a, <<: {b: 2}}", {"80": "a", "b": 2}),
    ],
)
def test_a_templates_values_have_the_types_that_heat_gives(save, written, value):
    path = save(f"{TEMPLATE.read_text()}\ndescription: {written}\n")

    assert reading.read(reading.source_of(path)).template["description"] == value
