"""Bytes that are not UTF-8, in each format that people write."""

import json

import pytest

from nova_holistic.labelling import code_page, reading
from nova_holistic.labelling.changes import AggregateDiff
from nova_holistic.model.errors import InputError
from tests.tools.helpers import EXAMPLE
from tests.tools.test_differences import ours
from tests.tools.test_host_lists import domains

FACT = 'site:exclusive("hôte1", "shop")'
POLICY = ("policy", "check")
HOSTS = ("topology", "sync", "--os-cloud", "none")
PATTERN = ("pattern", "render")
CLOUD = ("audit", "--cloud")
#: Each has a character outside ASCII in its first line, and a # in its second.
FILES = {
    "p.dl": (POLICY, f"{FACT}\n#\n"),
    "p.yaml": (POLICY, f"rules: ['{FACT}']\n#\n"),
    "p.json": (POLICY, '{"name": "hôte", "rules": [],\n"description": "#"}'),
    "cloud.yaml": (CLOUD, "hosts: [{name: hôte1}]\n#\n"),
    "cloud.json": (CLOUD, '{"hosts": [{"name": "hôte1"},\n{"name": "#"}]}'),
    "hosts.yaml": (HOSTS, "- {host: h1, rack: süd}\n#\n"),
    "pattern.yaml": (PATTERN, "servers: {a: {flavor: é, image: i}}\n#\n"),
    "hot.yaml": (PATTERN, "description: é\n#\nheat_template_version: 2021-04-16\n"),
}


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"], ids=["plain", "BOM"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"], ids=["LF", "CRLF", "CR"])
@pytest.mark.parametrize("name", FILES)
def test_one_bad_byte_is_refused_with_its_line(command, save, name, start, end):
    words, text = FILES[name]
    data = start + text.replace("\n", end).encode().replace(b"#", b"#caf\xe9")

    status, _, err = command(*words, save(data, name))

    assert (
        status == 2 and f"{name}, line 2: " in err and "save the file as UTF-8" in err
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("name", ["p.dl", "p.yaml"])
def test_a_policy_in_unicode_keeps_its_names(command, save, name, encoding):
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    path = save((mark + FILES[name][1]).encode(encoding), name)

    result = command(
        *("policy", "query", "site:exclusive", "-f", "json"),
        *("--cloud", EXAMPLE, "--policy", path),
    )

    assert result.json["rows"] == [["hôte1", "shop"]]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-32"])
@pytest.mark.parametrize("name", ["p.dl", "p.json"])
def test_a_policys_encoding_is_not_guessed(command, save, name, encoding):
    status, _, err = command(*POLICY, save(FILES[name][1].encode(encoding), name))

    assert status == 2 and "save the file as UTF-8" in err


def test_an_escaped_emoji_does_not_hide_a_faults_line(command, save):
    cloud = {"hosts": [{"name": "\N{ROCKET}"}, {"name": "b", "up": 7}]}

    err = command(*CLOUD, save(json.dumps(cloud, indent=1))).err

    assert "line 8: up: expected" in err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "hosts:\n- name: h1\n  up:\xa0true\n  enabled: true",
            "3 has a no-break space",
        ),
        ("hosts:\n- name:\xa0h1\n  up: true", "line 2 has a no-break space"),
        ('{\n// ours\n"hosts": [],\n"groups": []}', "line 2 has a comment"),
        ("```yaml\nhosts: []\n```", "line 1 has Markdown's fence"),
    ],
)
def test_a_slip_from_copying_is_named(command, save, text, message):
    assert message in command(*CLOUD, save(text)).err


@pytest.mark.parametrize("name", ["p.dl", "p.json"])
def test_an_empty_policy_file_is_reported(command, save, name):
    assert f"{name} is empty" in command(*POLICY, save(b"", name)).err


def sheet(save, rows, encoding, **options):
    data = f"host,rack,notes\r\n{rows}\r\n".encode(encoding)
    return reading.read(save(data, "hosts.csv"), **options)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "rack",
    [
        "süd",
        "año",
        "Tromsø",
        "Århus",
        "très",
        "Ñ",
        "n°3",
        "çh1d€1",
        "A\N{EN DASH}1",
        "€",
    ],
)
def test_excels_exports_keep_their_names(save, encoding, rack):
    assert domains(sheet(save, f"h1,{rack}", encoding)) == {"h1": {"rack": rack}}


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("cp1250", "Łódź ť"), ("cp1251", "Стойка"), ("cp932", "東京、"), ("gbk", "机柜")],
)
def test_a_sheet_in_another_code_page_loads(save, encoding, word):
    remarks = sheet(save, f"h1,r1,{word}", encoding)
    named = reading.read(
        save(f"host,rack\nh1,{word}".encode(encoding), "a.csv"), (), encoding
    )

    assert domains(remarks) == {"h1": {"rack": "r1"}} and not code_page.guessed(remarks)
    assert domains(named) == {"h1": {"rack": word}} and not code_page.guessed(named)


@pytest.mark.parametrize(
    ("encoding", "message"),
    [
        ("utf-8", "line 2: .* not valid utf-8"),
        ("klingon", "no encoding is named 'klingon'"),
        ("hex", "no encoding is named 'hex'"),
    ],
)
def test_a_wrong_encoding_is_refused(save, encoding, message):
    with pytest.raises(InputError, match=message):
        reading.read(save(b"host,rack\nh1,s\xfcd", "a.csv"), (), encoding)


def changes(save, data, *aggregates, prune=False):
    listing = reading.read(save(b"host,rack\n" + data, "hosts.csv"))
    hosts = dict.fromkeys(["h1", "h2", "hôte"])
    found = AggregateDiff(listing, hosts, aggregates, prune)
    code_page.check(listing, found, aggregates)
    return [(change.host, change.domain) for change in found.changes]


MISREAD = {
    "another code page": ("h1,Стойка".encode("cp1251"), ours("Стойка", "h1")),
    "a new host of a rack": ("h2,Стойка".encode("cp1251"), ours("Стойка", "h1")),
    "two spellings": ("h1,süd\n".encode() + b"h2,s\xfcd", ours("süd", "h1", "h2")),
    "one bad byte": ("h1,süd\n".encode() + b"# caf\xe9", ours("süd", "h1")),
    "a host's name": ("hôte,r1\nh1,r1\n".encode() + b"# \xe9", ours("r1", "hôte")),
}


@pytest.mark.parametrize("name", MISREAD)
def test_a_name_that_may_be_misread_changes_no_label(save, name):
    with pytest.raises(InputError, match=r"line 2: .* --encoding"):
        changes(save, *MISREAD[name], prune=True)


def test_a_western_sheet_labels_and_moves_hosts(save):
    data = "h1,süd\nh2,Genève".encode("cp1252")
    labelled = [("h1", "süd"), ("h2", "Genève")]

    assert changes(save, data) == labelled
    assert changes(save, data, ours("r1", "h1", "h2")) == labelled
    assert changes(save, data, ours("süd", "h2"), ours("Genève", "h1")) == labelled


def test_two_spellings_of_one_accent_are_refused(save):
    with pytest.raises(InputError, match=r"line 3: .* spell them alike"):
        sheet(save, "h1,süd\nh2,su\N{COMBINING DIAERESIS}d", "utf-8")
