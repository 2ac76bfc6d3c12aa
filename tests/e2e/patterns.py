"""Planning and holding patterns through the API, and booting on their holds."""

import json

import sqlalchemy as sa
import yaml

from nova_holistic.model.ties import HOLDER
from tests.e2e.api import get, send
from tests.metering import eventually


class Patterns:
    def __init__(self, cloud, database_url):
        self._cloud = cloud
        self._database = sa.create_engine(database_url, poolclass=sa.NullPool)

    def send(self, servers, path="patterns", user="demo", options=(), **others):
        body = {"text": json.dumps({"servers": servers, **others}), **dict(options)}
        return send(self._cloud, user, "POST", f"/v1/{path}", json=body)

    def plan(self, servers, user="admin", **others):
        reply = self.send(servers, "pattern-plans", user, **others)
        assert reply.ok, reply.text
        return reply.json()

    def try_hold(self, servers, **others):
        return self.send(servers, options={"deploy": False}, **others)

    def hold(self, servers, **others):
        reply = self.try_hold(servers, **others)
        assert reply.ok, reply.text
        return reply.json()

    def show(self, pattern, user="admin"):
        return get(self._cloud, user, f"patterns/{pattern['id']}")

    def hosts(self, pattern):
        return places(self.show(pattern), "host")

    def start(self, pattern, server, group=None, **options):
        """Ask for one server as Heat would."""
        resource = yaml.safe_load(pattern["template"])["resources"][f"server.{server}"]
        hints = resource["properties"]["scheduler_hints"]
        hints |= {"group": group} if group else {}
        options.setdefault("flavor", resource["properties"]["flavor"])
        return {"hints": hints, **options}

    def boot(self, pattern, server, group=None, **options):
        return self._cloud.boot(**self.start(pattern, server, group, **options))[0]

    def held(self):
        """The VCPUs that Placement has under holds."""
        usages = self._cloud.admin.placement.get(
            "/usages", params={"project_id": HOLDER}
        )
        return sum(each.get("VCPU", 0) for each in usages.json()["usages"].values())

    def sql(self, statement, **values):
        with self._database.begin() as connection:
            result = connection.execute(sa.text(statement), values)
            return result.all() if result.returns_rows else None

    def expire(self):
        """Bring every expiry forward to now, and wait for its sweep."""
        self.sql("UPDATE holistic_patterns SET expires = 0")
        untended = "SELECT id FROM holistic_patterns WHERE tended IS NOT NULL"
        eventually(lambda: not self.sql(untended), "the sweep")

    def listed(self):
        return get(self._cloud, "admin", "patterns")["patterns"]

    def delete_all(self):
        for each in self.listed():
            send(self._cloud, "admin", "DELETE", f"/v1/patterns/{each['id']}")
        eventually(lambda: not self.listed(), "deletion", seconds=90)


def set_quota(cloud, **limits):
    """The legacy quota of the project ``demo``, until the test ends."""
    path = f"/os-quota-sets/{cloud.demo.compute.get_project_id()}"
    cloud.admin.compute.put(path, json={"quota_set": limits})
    endless = {"quota_set": dict.fromkeys(limits, -1)}
    cloud.undo.callback(cloud.admin.compute.put, path, json=endless)


def places(found, level="rack"):
    return {each["name"]: each["locality"][level] for each in found["servers"]}


def detail(reply):
    return reply.status_code, reply.json()["errors"][0]["detail"]
