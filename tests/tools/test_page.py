"""The audit's page, in headless Chromium."""

import os
import re
import shutil
import subprocess

import pytest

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
