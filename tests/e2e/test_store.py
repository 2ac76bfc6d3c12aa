"""The store in Nova's API database, and what the released version left on a node."""

import subprocess

import pytest

from nova_holistic.sandbox.client import HOST
from tests.e2e.harness import BASE_SETTINGS
from tests.e2e.patterns import Patterns, places
from tests.e2e.test_pattern_growth import numbered
from tests.metering import eventually
from tests.sandbox.helpers import SCRIPTS
from tests.store.helpers import (
    ALLOCATIONS,
    SHOWN,
    connected,
    old_file,
    restore_holds,
    table_names,
)


def ours(url):
    return {name for name in table_names(url) if name.startswith("holistic_")}


def test_the_tables_are_made_for_the_holds_of_the_released_version(cloud, command):
    url = cloud.sandbox.database_url("nova_api")
    patterns = Patterns(cloud, url)
    novas = patterns.sql("SELECT * FROM alembic_version"), table_names(url) - ours(url)
    with connected(url) as connection:
        for name in ours(url):
            connection.exec_driver_sql(f"DROP TABLE {name}")
    # A worker that knew the tables fails once, and then looks for them again.
    cloud.admin.holistic.get("/v1/patterns", raise_exc=False)
    restore_holds(cloud)

    cloud.admin.delete([cloud.boot()[0]["id"]])
    cloud.refused(vcpus=17)
    findings = command("audit", "-f", "json").json["findings"]

    assert not patterns.listed() and not ours(url) and patterns.held() == 4
    doubted = {f["subject"] for f in findings if "yet to import" in f["message"]}
    assert doubted == ALLOCATIONS.keys()

    project = cloud.demo.compute.get_project_id()
    file = old_file(cloud.sandbox.directory / "data/holistic.sqlite", project)
    cloud.undo.callback(file.unlink)
    cloud.sandbox.restart_nova(BASE_SETTINGS)

    for shown in SHOWN:
        now = patterns.show(shown)
        # The one server that had booted is not in this sandbox.
        servers = [each | {"id": None, "partition": None} for each in shown["servers"]]
        expected = shown | {"project": project, "servers": servers}
        assert {key: now[key] for key in shown} == expected
    ((template,),) = patterns.sql(
        "SELECT template FROM holistic_patterns WHERE name = 'shop'"
    )
    server = patterns.boot({"template": template}, "db.0")
    assert server[HOST] == places(SHOWN[0], "host")["db"] and patterns.held() == 3
    cloud.boot(**numbered(patterns, {"template": template}, "db", ".1"))
    assert len(patterns.show(SHOWN[0])["servers"]) == 4 and patterns.held() == 3
    assert novas == (
        patterns.sql("SELECT * FROM alembic_version"),
        table_names(url) - ours(url),
    )
    patterns.delete_all()
    eventually(lambda: not patterns.held(), "the release")


@pytest.mark.long
def test_both_commands_that_sync_the_database_work_side_by_side(cloud):
    def run(program, *words):
        return subprocess.check_output([SCRIPTS / program, *words], text=True)

    conf = f"--config-file={cloud.sandbox.nova_conf}"
    version = run("nova-manage", conf, "api_db", "version")

    assert "up to date" in run("nova-holistic", "db", "sync", conf)
    run("nova-manage", conf, "api_db", "sync")

    assert run("nova-manage", conf, "api_db", "version") == version
    assert "holistic_holds" in ours(cloud.sandbox.database_url("nova_api"))
