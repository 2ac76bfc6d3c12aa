"""Asking the scheduler which hosts a cloud's servers and flavors may use."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nova_holistic.live.connection import Connection
from nova_holistic.live.service import CloudError
from nova_holistic.model.text import some
from nova_holistic.snapshot import eligibility
from nova_holistic.snapshot.cloud import Cloud, Flavor, Server, Topic
from nova_holistic.snapshot.eligibility import SchedulerAnswer

_Entry = Server | Flavor

#: The most servers and flavors in one request.
_BATCH = 1000


def ask(connection: Connection, cloud: Cloud) -> None:
    """Stores the answers in the cloud, or else records that they are missing."""
    if "enabled_filters" not in cloud.scheduler:
        # The reader has recorded that there is no API, or that it is too old.
        return
    reader = _AnswerReader(connection, cloud)
    try:
        reader.read()
    except CloudError as error:
        message = f"Nova's filters were not run on every server and flavor: {error}"
        cloud.leave_out(Topic.FILTERS, message)
    eligibility.record(cloud, reader.answers)


class _AnswerReader:
    """First has all entries sorted into kinds, and then asks about one of each kind."""

    def __init__(self, connection: Connection, cloud: Cloud) -> None:
        self._connection = connection
        self._flavor_ids: dict[str, str] = {}
        self._cloud = cloud
        self._nodes = {node.node or node.name: node for node in cloud.hosts}
        self._reasons: dict[str, list[str]] = defaultdict(list)
        self.answers: list[SchedulerAnswer] = []

    def read(self) -> None:
        # One flavor's name can be another's id, which the scheduler would try first.
        listed = self._connection.compute.pages("/flavors", "flavors", is_public="None")
        self._flavor_ids = {each["name"]: each["id"] for each in listed}
        entries: list[_Entry] = [*self._cloud.servers, *self._cloud.flavors]
        by_kind: dict[str, list[_Entry]] = defaultdict(list)
        for first in range(0, len(entries), _BATCH):
            batch = entries[first : first + _BATCH]
            for kind, members in self._kinds(batch, limit=0):
                by_kind[kind["id"]] += members
                # This holds even if the filters then fail for the kind.
                _note_refusal(kind, members)
        pending = {members[-1]: members for members in by_kind.values()}
        while pending:
            asked = list(pending)[:_BATCH]
            groups = {each: pending.pop(each) for each in asked}
            for kind, members in self._kinds(asked, limit=len(asked)):
                alike = [entry for each in members for entry in groups.pop(each)]
                _note_refusal(kind, alike)
                if "needs_dry_run" in kind:
                    self.answers.append(self._answer(kind, alike))
                else:
                    pending[alike[-1]] = alike
            # The one that was left out may just have been deleted, so its kind gets
            # one more try with another. If that fails too, the fault is the kind's.
            for failed, members in groups.items():
                if failed is not members[0]:
                    pending[members[0]] = members[:-1]
        for reason, names in self._reasons.items():
            message = f"Nova's filters were not run for {some(names, 5)}: {reason}"
            self._cloud.leave_out(Topic.FILTERS, message)

    def _kinds(
        self, entries: Sequence[_Entry], limit: int
    ) -> Iterator[tuple[Mapping[str, Any], list[_Entry]]]:
        servers = {each.id: each for each in entries if isinstance(each, Server)}
        flavors = [each for each in entries if isinstance(each, Flavor)]
        body = {
            "servers": list(servers),
            "flavors": [
                {"flavor": self._flavor_ids.get(each.name, each.name)}
                for each in flavors
            ],
            "limit": limit,
            # The cloud has these itself, and they would multiply the kinds.
            "segments": False,
        }
        reply = self._connection.holistic.call("POST", "/v1/eligible-hosts", body)
        for each in reply["capacities"]:
            for node in filter(None, map(self._nodes.get, each["hosts"])):
                node.max_instances = each["max_instances"]
                node.max_io_ops = each["max_io_ops"]
        for each in reply["left_out"]:
            if "server" in each:
                name = servers[each["server"]].name
            elif "flavor" in each:
                name = f"flavor {flavors[each['flavor']].name}"
            else:
                name = f"the hosts of cell {each['cell']}"
            self._reasons[each["reason"]].append(name)
        for kind in reply["kinds"]:
            members: list[_Entry] = [servers[key] for key in kind["servers"]]
            yield kind, members + [flavors[n] for n in kind["flavors"]]

    def _answer(self, kind: Mapping[str, Any], alike: list[_Entry]) -> SchedulerAnswer:
        names = self._nodes.keys()
        passing = names & kind["hosts"] if "hosts" in kind else names - kind["excluded"]
        nodes = [self._nodes[name] for name in passing]
        return SchedulerAnswer(alike, nodes, kind["needs_dry_run"])


def _note_refusal(kind: Mapping[str, Any], members: Sequence[_Entry]) -> None:
    for each in members:
        if isinstance(each, Server):
            each.not_evacuable = kind.get("not_evacuable")
