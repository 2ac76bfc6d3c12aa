"""Gathering a template's files, and writing a rendered one back."""

import argparse
import base64
import functools
import http.server
import json
import threading
from pathlib import Path

import pytest
import yaml
from heatclient.common import template_utils

from nova_holistic.model.errors import InputError
from nova_holistic.patterns import reading, rendering
from nova_holistic.patterns.sending import exporting, gathering
from nova_holistic.patterns.sending.options import add_values
from tests.patterns.helpers import NESTED

HEAD = "heat_template_version: wallaby\n"


def naming(key, *names):
    """A template that names each file on a line of its own, from the third."""
    entries = (f"  r{n}: {{{key}: '{name}'}}\n" for n, name in enumerate(names))
    return f"{HEAD}{'resources' if key == 'type' else 'outputs'}:\n{''.join(entries)}"


def gather(file, *words):
    add_values(parser := argparse.ArgumentParser())
    return gathering.gather(str(file), parser.parse_args(list(map(str, words))))


def read(found):
    source = reading.source_of(Path(found.file), found.text)
    return reading.read(source, found.parameters, found.inputs)


@pytest.fixture
def tree(tmp_path):
    """Writes files, and returns the path of the first."""

    def write(files):
        for name, content in files.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if type(content) is bytes else content.encode())
        return tmp_path / next(iter(files))

    return write


@pytest.fixture
def site(tmp_path):
    handler = functools.partial(
        http.server.SimpleHTTPRequestHandler, directory=tmp_path
    )
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as served:
        threading.Thread(target=served.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{served.server_port}"
        served.shutdown()


def test_files_are_named_from_the_template_and_reveal_no_directory(tree, tmp_path):
    root = tree(
        {
            "my app/top.yaml": naming("type", "lib é/node.yaml"),
            "my app/lib é/node.yaml": naming("get_file", "a b.sh", "../../ü.sh"),
            "my app/lib é/a b.sh": "one",
            "ü.sh": "two",
            "env/e.yaml": "resource_registry: {My::Node: ../my app/lib é/node.yaml}",
        }
    )

    found = gather(root, "-e", tmp_path / "env/e.yaml")

    files = found.inputs.files
    assert (files["lib é/a b.sh"], files["../ü.sh"]) == ("one", "two")
    assert found.inputs.environment_files == ["../env/e.yaml"] and len(files) == 4
    assert files["../env/e.yaml"] == 'resource_registry: {My::Node: "lib é/node.yaml"}'
    assert tmp_path.name not in repr(found) and read(found)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_error_has_the_line_of_the_users_own_file(tree, encoding):
    inner = f"""{HEAD}# é😀
outputs:
  a:
    value:
      get_file: >-
        boot.sh
resources:
  node:
    type: OS::Nova::Server
    properties:
      flavor: small
      image: blank
      availability_zone: [a, b]
"""
    saved = inner.replace("\n", "\r\n").encode(encoding)
    top = naming("type", "lib/inner.yaml").encode(encoding)
    root = tree({"top.yaml": top, "lib/inner.yaml": saved, "lib/boot.sh": ""})

    with pytest.raises(InputError, match=r"^lib/inner.yaml, line 14: "):
        read(gather(root))


def test_a_name_that_is_an_alias_is_renamed_only_where_it_names_a_file(tree):
    inner = f"{HEAD}description: &n a.sh\noutputs: {{a: {{get_file: *n}}}}"
    root = tree({"t.yaml": naming("type", "l/i.yaml"), "l/i.yaml": inner, "l/a.sh": ""})

    sent = yaml.safe_load(gather(root).inputs.files["l/i.yaml"])

    assert (sent["description"], sent["outputs"]["a"]) == (
        "a.sh",
        {"get_file": "l/a.sh"},
    )


def test_data_is_sent_as_by_heats_client(tree):
    data = {"a.ps1": b"\xef\xbb\xbfdir\r\n", "b.gz": b"\x1f\x8b\0\xff", "c": b""}
    root = tree({"top.yaml": naming("get_file", *data), **data})

    theirs, _ = template_utils.get_template_contents(str(root))

    ours = gather(root).inputs.files
    assert ours == {Path(url).name: text.decode() for url, text in theirs.items()}
    assert base64.b64decode(ours["b.gz"]) == data["b.gz"]


CHAIN = {f"{n}.yaml": naming("type", f"{n + 1}.yaml") for n in range(12)}
MANY = {str(n): "" for n in range(1001)}
LARGE = dict.fromkeys("abc", "x" * 800_000)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"t": naming("get_file", "t2", "l/no")} | {"t2": ""},
            "t, line 4: l/no: cannot",
        ),
        ({"t": naming("get_file", "ftp://127.0.0.1/a")}, "line 3: .* expected a path"),
        ({"t": naming("get_file", "http://[")}, "t: it names a file by a bad URL"),
        (
            {"t": naming("get_file", "a"), "a": "x" * (2**20 + 1)},
            "a: .* limit of 1 MiB",
        ),
        ({"t": naming("get_file", *LARGE), **LARGE}, "c: .* the limit of 2 MiB"),
        ({"t": naming("get_file", *MANY), **MANY}, "1000: .* more than 1,000 files"),
        (
            {"t": naming("type", "a.yaml"), "a.yaml": b"\n\xff"},
            "a.yaml, line 2: a byte",
        ),
        ({"t": naming("type", "a.yaml"), "a.yaml": f"{HEAD}a: b: c"}, "a.yaml, line 2"),
        (CHAIN, "10.yaml, line 3: templates are nested more than 10 deep"),
        (
            {
                "a.yaml": naming("type", "l/b.yaml"),
                "l/b.yaml": naming("type", "../a.yaml"),
            },
            "l/b.yaml, line 3: .* each other: a.yaml -> l/b.yaml -> a.yaml",
        ),
    ],
    ids=lambda value: value if type(value) is str else "",
)
def test_a_fault_names_its_file(tree, files, message):
    with pytest.raises(InputError, match=message):
        read(gather(tree(files)))


def test_remote_files_are_fetched_but_may_not_name_local_ones(tree, site, tmp_path):
    root = tree(
        {
            "top.yaml": naming("type", f"{site}/node.yaml"),
            "node.yaml": naming("get_file", "boot.sh"),
            "boot.sh": "true",
            "prying.yaml": naming("get_file", (tmp_path / "boot.sh").as_uri()),
        }
    )

    assert gather(root).inputs.files[f"{site}/boot.sh"] == "true" and read(gather(root))
    with pytest.raises(InputError, match="line 3: a remote file may not name"):
        gather(f"{site}/prying.yaml")
    with pytest.raises(
        InputError, match=r"none\.yaml: cannot fetch it: File not found"
    ):
        gather(f"{site}/none.yaml")


def test_parameters_are_given_as_to_heats_client(tree):
    declared = "parameters: {a: {type: string}, b: {type: comma_delimited_list}}"
    root = tree({"app/top.yaml": HEAD + declared, "app/key": "text\n"})

    def values(*words):
        return gather(root, *words).parameters

    assert values("--parameter", "a=1;b=2") == {"a": "1", "b": "2"}
    assert values("--parameter", "a=1;c=2") == {"a": "1;c=2"}
    assert values("--parameter=b=1", "--parameter=b=2") == {"b": "1,2"}
    assert values("--parameter-file", "a=key") == {"a": "text\n"}


def test_heats_client_reads_back_what_is_written(tmp_path):
    pattern = read(gather(NESTED / "cluster.yaml", "-e", NESTED / "production.yaml"))
    tokens = rendering.Tokens({name: f"token{len(name)}" for name in pattern.roles})
    stack = rendering.render_stack(pattern, tokens)
    registry = stack.environment["resource_registry"] | {"base_url": "file:///none"}
    files = {**stack.files, "../up": "stays inside"}
    written = (
        rendering.as_yaml(stack.template),
        files,
        {"resource_registry": registry},
    )

    exporting.write(out := tmp_path / "out", *written)

    sent, top = template_utils.get_template_contents(str(out / "template.yaml"))
    mapped, _ = template_utils.process_environment_and_files(
        str(out / "environment.yaml")
    )
    member = sent[top["resources"]["brokers"]["properties"]["resource_def"]["type"]]
    hints = json.loads(member)["resources"]["server"]["properties"]["scheduler_hints"]
    assert "holistic:hold" in hints
    assert (NESTED / "lib/setup.sh").read_bytes() in mapped.values()
    assert list(tmp_path.iterdir()) == [out]
    with pytest.raises(InputError, match="not empty"):
        exporting.write(out, *written)


def test_render_keeps_the_values_that_placement_does_not_read(command, tree, tmp_path):
    declared = "parameters: {a: {type: string, default: x}, b: {type: string}}"
    root = tree({"top.yaml": HEAD + declared, "e.yaml": "parameter_defaults: {a: z}"})
    words = ("pattern", "render", root, "-e", tmp_path / "e.yaml", "--parameter", "b=1")

    printed = command(*words)
    command(*words, "--output-dir", tmp_path / "out")

    assert "lacks the values of a, b" in printed.err
    written = tmp_path / "out/environment.yaml"
    assert yaml.safe_load(written.read_text()) == {
        "parameters": {"b": "1"},
        "parameter_defaults": {"a": "z"},
        "resource_registry": {},
    }
    assert written.stat().st_mode & 0o077 == 0


def test_graph_lists_the_servers_of_a_template(command):
    words = (NESTED / "cluster.yaml", "-e", NESTED / "production.yaml")

    assert command("pattern", "graph", *words).out.splitlines() == [
        "Servers that would be held",
        "  brokers.server (2): medium",
        "  web.server (2): medium",
    ]
