"""Collecting the scheduler's answers from an API that gives only a few at a time."""

from unittest.mock import Mock

import pytest

from nova_holistic.live import eligibility
from nova_holistic.snapshot.cloud import Cloud, Node, Server
from nova_holistic.snapshot.eligibility import EligibilityTable


class Api:
    """A server's kind is its id's first letter, which also names its only host."""

    def __init__(self, deleted_after_sorting=()):
        self.deleted, self.judged = deleted_after_sorting, []

    def call(self, method, path, body):
        assert len(body["servers"]) <= 1000
        gone = [s for s in body["servers"] if body["limit"] and s in self.deleted]
        kinds = {}
        for server in (each for each in body["servers"] if each not in gone):
            kind = {"id": server[0], "servers": [], "flavors": []}
            kinds.setdefault(server[0], kind)["servers"].append(server)
        for kind in list(kinds.values())[: min(1, body["limit"])]:
            self.judged.append(kind["id"])
            kind |= {"hosts": [kind["id"]], "needs_dry_run": False}
        left_out = [{"server": each, "reason": "It is gone."} for each in gone]
        return {"kinds": list(kinds.values()), "capacities": [], "left_out": left_out}


@pytest.fixture
def cloud():
    servers = [Server(f"{k}{n}", f"{k}{n}") for n in range(900) for k in "abc"]
    hosts = [Node(name) for name in "abc"]
    return Cloud(scheduler={"enabled_filters": []}, hosts=hosts, servers=servers)


def ask(api, cloud):
    eligibility.ask(
        Mock(holistic=api, compute=Mock(pages=Mock(return_value=[]))), cloud
    )
    table = EligibilityTable(cloud)
    answers = {s.name: table.answer(s) for s in cloud.servers if s.eligibility}
    return {name: "abc"[table.passing(its).argmax()] for name, its in answers.items()}


def test_each_kind_is_judged_once_however_many_servers_it_has(cloud):
    api = Api()

    hosts = ask(api, cloud)

    assert hosts == {server.name: server.name[0] for server in cloud.servers}
    assert sorted(api.judged) == [*"abc"] and not cloud.left_out


def test_a_server_that_is_deleted_meanwhile_costs_its_kind_nothing(cloud):
    hosts = ask(Api(deleted_after_sorting=["b899"]), cloud)

    assert {server.name for server in cloud.servers} - hosts.keys() == {"b899"}
    assert [each.message for each in cloud.left_out] == [
        "Nova's filters were not run for b899: It is gone."
    ]
