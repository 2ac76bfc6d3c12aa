"""Having Heat build a pattern that is held."""

from nova_holistic.sandbox.client import HOST
from tests.e2e.api import send
from tests.metering import eventually


def deploy(cloud, patterns, pattern, user="demo"):
    """Return the pattern's servers, as the admin sees them."""
    path = f"/v1/patterns/{pattern['id']}/deployment"
    reply = send(cloud, user, "POST", path, json={})
    assert reply.ok, reply.text

    def ended():
        found = patterns.show(pattern, user)
        return found["status"] != "DEPLOYING" and found

    shown = eventually(ended, "the end of the deployment", seconds=600)
    assert shown["status"] == "DEPLOYED", shown["reason"]
    return cloud.admin.wait(server["id"] for server in shown["servers"])


def assert_as_planned(cloud, patterns, pattern, servers):
    """Each server has swapped its hold, and was built on that host at the first try."""
    query = "SELECT server, host FROM holistic_holds WHERE pattern = :key"
    planned = dict(patterns.sql(query, key=pattern["id"]))
    assert {server["id"]: server[HOST] for server in servers} == planned
    assert cloud.log.count("It takes its hold.") == len(servers)
    assert not cloud.reschedules(servers) and not patterns.held()
