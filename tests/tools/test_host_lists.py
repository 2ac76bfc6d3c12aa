"""Host lists as people save them."""

import datetime
import io
import zipfile

import openpyxl
import pytest

from nova_holistic.labelling import reading
from nova_holistic.labelling.host_list import from_names
from nova_holistic.model.errors import InputError

CLEAN = "host,zone,rack\nh1,süd,0\nh2,süd,0\nh3,nord,r2\n"
ROWS = [
    ["host", "zone", "rack"],
    ["h1", "süd", 0],
    ["h2", "süd", 0],
    ["h3", "nord", "r2"],
]
LISTED = {
    "h1": {"zone": "süd", "rack": "0"},
    "h2": {"zone": "süd", "rack": "0"},
    "h3": {"zone": "nord", "rack": "r2"},
}
YAML = """\
- {host: h1, zone: süd, rack: 0}
- {host: h2, zone: süd, rack: 0}
- {host: h3, zone: nord, rack: r2}
"""


def workbook(rows, change=lambda sheet: None):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(file)
    return file.getvalue()


def domains(listing):
    return {entry.host: entry.domains for entry in listing.hosts.values()}


VARIANTS = {
    "clean.csv": CLEAN,
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.txt": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": "sep=;\n" + CLEAN.replace(",", ";"),
    "title.csv": "Hosts,,\nExported today, by hand\n\n" + CLEAN,
    "wide-title.csv": "# columns: rack, host, zone\nHosts,exported,today\n" + CLEAN,
    "blanks.csv": CLEAN.replace("\n", "\n\n,,\n# later\n"),
    "header.csv": CLEAN.replace(
        "host,zone,rack", ' Host Name , "Availability Zone",RACK '
    ),
    "floats.csv": CLEAN.replace(",0", ",0.0"),
    "commas.csv": CLEAN.replace(",", ";").replace(";0", ";0,00"),
    "joined.csv": CLEAN + CLEAN,
    "remarks.csv": CLEAN.replace("\n", ",Notes,\n", 1).replace("r2", 'r2,"new, loud"'),
    "clean.xlsx": workbook(ROWS),
    "title.xlsx": workbook([["Hosts"], [], *([None, *row] for row in ROWS)]),
    "merged.xlsx": workbook(ROWS, lambda sheet: sheet.merge_cells("C2:C3")),
    "sheets.xlsx": workbook(
        ROWS,
        lambda s: [
            *map(s.parent.create_sheet().append, [["Name", "Phone"], ["a", "b"]])
        ],
    ),
    "formatted.xlsx": workbook(
        ROWS, lambda s: setattr(s["Z1048576"], "number_format", "0.00")
    ),
    "clean.yaml": YAML,
    "unnamed": YAML,
    "under.yml": "\ufeff---\nhosts:\n" + YAML.replace("\n", "\r\n"),
    "by-name.yaml": "h1: &a {Zone: süd, Rack: 0}\nh2: *a\nh3: {zone: nord, rack: r2}",
    "clean.json": '[{"host": "h1", "zone": "süd", "rack": 0.0},\n\t{"host": "h2", '
    '"az": "süd", "rack": "0"}, {"host": "h3", "zone": "nord", "rack": "r2"}]',
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_reads_like_the_clean_file(save, name):
    assert domains(reading.read(save(VARIANTS[name], name))) == LISTED


def test_names_stay_as_they_were_typed(save):
    def padded(sheet):
        sheet["B2"].number_format = "000"

    lists = {
        "a.yaml": "- {host: h, rack: 010, zone: no}",
        "a.csv": "host,rack,zone\nh,010,no",
        "a.xlsx": workbook([["host", "rack", "zone"], ["h", 10, "no"]], padded),
    }
    for name, content in lists.items():
        assert domains(reading.read(save(content, name))) == {
            "h": {"rack": "010", "zone": "no"}
        }
    signs = reading.read(save("rack,host\n#1,a\nRack\xa0№1,b", "a.csv"))
    assert domains(signs) == {"a": {"rack": "#1"}, "b": {"rack": "Rack №1"}}
    dotted = reading.read(save("host,rack\na,1.0\nb,1.1", "a.csv"))
    assert domains(dotted) == {"a": {"rack": "1.0"}, "b": {"rack": "1.1"}}


NETBOX = """\
Name,Status,Site,Location,Rack,Role,Manufacturer,IP Address,Position (U)
h1,Active,Oslo,Hall 1,A1,Server,Acme,10.0.0.1/24,4.0
h2,Active,Bergen,,A1,Server,Acme,,5.0
h3,Active,Oslo,Hall 1,B2,Server,Acme,,6.0
,Active,Oslo,Hall 1,B2,Patch panel,Acme,,7.0
"""


def test_netbox_gives_racks_and_tells_those_of_one_name_apart(save):
    path = save(NETBOX, "devices.csv")

    assert domains(reading.read(path)) == {
        "h1": {"rack": "Oslo/Hall 1/A1"},
        "h2": {"rack": "Bergen/A1"},
        "h3": {"rack": "B2"},
    }
    assert domains(reading.read(path, ["site"]))["h2"] == {"site": "Bergen"}


def test_netboxs_api_is_read_too(save):
    device = {
        "name": "h1",
        "status": {"value": "active"},
        "site": {"name": "Oslo"},
        "rack": {"id": 7, "name": "A1"},
    }

    listing = reading.read(save({"count": 1, "results": [device]}, "devices.json"))

    assert domains(listing) == {"h1": {"rack": "A1"}}


def bomb():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sheet.xml", bytes(65 * 2**20))
    return file.getvalue()


FAULTS = {
    "twice.csv": (
        "host,rack\nh1,a\n\nH1,b",
        "line 4: 'H1' has the rack 'b' here, but 'a'",
    ),
    "case.csv": ("host,rack\nh1,A\nh2,a", "line 3: the rack 'a' is 'A' above"),
    "comma.csv": ('host,rack\nh1,"a,b"', "line 2: the rack 'a,b' has a comma"),
    "ragged.csv": ("host,rack\nh1,a,b", "line 2: it has more values than the header"),
    "quote.csv": ('host,rack\nh1,"a\nh2,b\n', "line 2: .* is a quote left open"),
    "columns.csv": ("host,rack,Rack\nh1,a,b", "line 1: .*rack.* twice"),
    "reserved.csv": ("host,size\nh1,a", "line 1: 'size' cannot be"),
    "headless.csv": ("h1,a\nh2,b", "none of its first 50 rows has a host column"),
    "empty.csv": ("host,rack\n", "it lists no host"),
    "nothing.csv": ("", "it is empty"),
    "nul.csv": ("host,rack\nh1,a\0", "line 2: .* NUL"),
    "binary.csv": (bytes(range(256)), "it is not text"),
    "old.xls": (b"\xd0\xcf\x11\xe0", "save it as xlsx"),
    "torn.xlsx": (workbook(ROWS)[:900], "it is no xlsx workbook"),
    "date.xlsx": (
        workbook([["host", "rack"], ["h1", datetime.date(2026, 1, 2)]]),
        "row 2: 'rack' holds the date",
    ),
    "sparse.xlsx": (
        workbook(ROWS, lambda s: [s.cell(n, n, "x") for n in range(1, 2500)]),
        "spans more",
    ),
    "formula.xlsx": (workbook([["host", "rack"], ["h", "=A1"]]), "formula '=A1'"),
    "lookup.csv": ("host,rack\nh1,#N/A", "line 2: 'rack' holds .* '#N/A'"),
    "inch.csv": ('host,rack,notes\nh1,a,"19\nh2,b,\n', "line 2: .* quote left open"),
    "page.json": ('{"next": "page 2", "results": []}', "only one page"),
    "bomb.xlsx": (bomb(), "unpacked, it is larger than the limit"),
    "key.yaml": ("- host: h1\n  rack: a\n  rack: b", "line 3: duplicate key 'rack'"),
    "list.yaml": ("- host: h1\n  rack: [a, b]", "line 2: rack: expected text"),
    "nameless.yaml": ("- {host: h1, rack: a}\n- {rack: b}", "line 2: host is missing"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_with_its_place(save, name):
    content, message = FAULTS[name]

    with pytest.raises(InputError, match=message):
        reading.read(save(content, name))


def test_a_bad_file_is_refused_before_any_cloud_is_asked(save, command):
    path = save("host,rack\nh1,\x1b[2J", "hosts.csv")

    status, _, err = command("topology", "sync", path, "--os-cloud", "none")

    assert status == 2 and "line 2" in err and "\x1b" not in err


def test_a_patterns_groups_are_levels():
    hosts = ["a-r1-h1", "b-r2-h1", "spare"]

    assert domains(from_names(r"(?P<zone>\w)-(?P<rack>r\d)", hosts, ())) == {
        "a-r1-h1": {"zone": "a", "rack": "r1"},
        "b-r2-h1": {"zone": "b", "rack": "r2"},
    }
    assert domains(from_names(r"(r1)", hosts, ())) == {"a-r1-h1": {"rack": "r1"}}
    for pattern, message in (
        ("(", "missing"),
        ("r1", "name a group"),
        ("(x)", "no host"),
    ):
        with pytest.raises(InputError, match=message):
            from_names(pattern, hosts, ())
