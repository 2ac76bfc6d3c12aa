"""The pages of the audit and of plans. The large one runs in headless Chromium."""

import os
import re
import shutil
import subprocess

import pytest
from bs4 import BeautifulSoup

from tests.tools.helpers import group, host, members, racks

HOSTILE = '"><script>document.title="taken"</script><img src=x>'


@pytest.fixture
def chromium(tmp_path):
    if not (program := shutil.which("chromium")):
        if os.environ.get("NOVA_HOLISTIC_REQUIRE_FULL"):
            pytest.fail("chromium is not installed")
        pytest.skip("install Debian's chromium")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["--headless", "--no-first-run", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += [f"--disable-{each}" for each in quiet] + ["--no-sandbox"] * (
        os.geteuid() == 0
    )

    def document(url):
        run = [program, *flags, "--dump-dom", url]
        return subprocess.run(
            run, capture_output=True, text=True, check=True, timeout=300
        ).stdout

    return document


@pytest.mark.long
def test_ten_thousand_hosts_are_mapped_and_searched(command, save, tmp_path, chromium):
    hosts = [*racks(250, hosts=40), host(HOSTILE)]
    groups = [group("rack=spread", name=HOSTILE)]
    servers = members("r77-h1", "r77-h2", group=HOSTILE, vcpus=8)
    path, page = (
        save({"hosts": hosts, "groups": groups, "servers": servers}),
        tmp_path / "a.html",
    )
    assert command("audit", "--cloud", path, "--html", page).status == 1

    document = chromium(f"{page.as_uri()}#q=r77")

    assert len(re.findall('<i class="[^"]*" title=', document)) == 10_001
    assert '<i class="f4 found" title="r77-h1, 100% full, broken-rule">' in document
    # Only the page's own script can have hidden the others.
    assert re.findall('<section class="rack">\n<p><b>(.*?)<', document) == ["r77"]
    assert "<title>Placement audit</title>" in document
    assert '<td>"&gt;&lt;script&gt;' in document
    assert not re.search("https?:", page.read_text())


def cells(page, table):
    rows = BeautifulSoup(page, "html.parser").select(f"#{table} tbody tr")
    return [[cell.text for cell in row.select("td")] for row in rows]


@pytest.fixture
def page(command, save, tmp_path):
    key = "00000000-0000-4000-8000-000000000001"
    servers = members("r1-h1", "r2-h1", project="shop", vcpus=2)
    servers[0] |= {"id": key, "name": HOSTILE}
    cloud = {
        "hosts": racks(2),
        "flavors": [{"name": "m", "vcpus": 3}],
        "groups": [group("rack=anti-affinity")],
        "servers": servers,
    }

    def write(*words):
        path = tmp_path / "page.html"
        assert command(*words, "--cloud", save(cloud), "--html", path).status < 2
        assert HOSTILE not in path.read_text()
        return path.read_text()

    return write


def test_the_audits_page_has_survival_capacity_projects_and_names(page, save):
    policy = """
        error(s, h, rack) :- nova:servers(id=s, host_id=h), h = "r1-h1",
            holistic:domains(h, "rack", rack)
    """

    text = page("audit", "--policy", save(policy, "p.dl"))

    assert [row[:2] for row in cells(text, "survival")] == [
        ["rack r1", "No"],
        ["rack r2", "No"],
    ]
    assert cells(text, "capacity")[0][:2] == ["m", "6"]
    assert cells(text, "exposures") == [["g", "shop", "r1", "1 of 2"]]
    assert cells(text, "findings") == [
        ["policy-error", "p", f"An error for server {HOSTILE}, host r1-h1, rack r1."]
    ]


def tiles(page, host):
    return [
        each["title"]
        for each in BeautifulSoup(page, "html.parser").select(f"i[title^={host}]")
    ]


def test_a_plans_page_has_the_map_before_and_after(page):
    text = page("rebalance", "--drain", "r1-h1")

    assert tiles(text, "r1-h1") == [
        "r1-h1, 25% full",
        "r1-h1, 0% full, emptied now, 1 out",
    ]
    assert tiles(text, "r1-h2") == ["r1-h2, 0% full", "r1-h2, 25% full, 1 in"]
    assert cells(text, "moves-1") == [[HOSTILE, "r1-h1", "r1-h2", "live"]]


def test_a_host_on_which_a_server_stays_is_not_drawn_as_empty(command, save, tmp_path):
    servers = members("r1-h1", group=None, immovable="locked")
    path, page = save({"hosts": racks(2), "servers": servers}), tmp_path / "a.html"

    command("rebalance", "--cloud", path, "--drain", "rack=r1", "--html", page)

    assert tiles(page.read_text(), "r1")[2:] == [
        "r1-h1, 12% full",
        "r1-h2, 0% full, emptied now",
    ]


def test_a_maintenance_page_has_a_map_for_each_wave(page):
    assert tiles(page("maintain"), "r1-h2") == [
        "r1-h2, 0% full",
        "r1-h2, 0% full, emptied now",
        "r1-h2, 25% full, done, 1 in",
    ]
