"""The demo's requests, and what Nova reports after each."""

import dataclasses
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from nova_holistic.sandbox.client import HOST, Client
from nova_holistic.sandbox.control import Sandbox
from nova_holistic.sandbox.errors import SandboxError
from nova_holistic.sandbox.shape import Shape

SHAPE = Shape(racks=3, hosts_per_rack=4)


@dataclasses.dataclass(frozen=True)
class ScenarioResult:
    # The rack of each host.
    racks: Mapping[str, str]
    # The host of each active member of the group, and of each other server.
    members: list[str]
    neighbours: list[str]
    # The fault of each member that failed.
    faults: list[str]

    @property
    def members_per_rack(self) -> dict[str, int]:
        used = [self.racks[host] for host in self.members]
        return {rack: used.count(rack) for rack in sorted(set(self.racks.values()))}

    @property
    def split(self) -> list[int]:
        """The members in each rack that has any, most first."""
        return sorted(filter(None, self.members_per_rack.values()), reverse=True)


@dataclasses.dataclass(frozen=True)
class Scenario:
    title: str
    aim: str
    is_met: Callable[[ScenarioResult], bool]
    count: int
    hints: Mapping[str, str]
    policy: str = "soft-anti-affinity"
    # One request for each server, all at once, as Terraform and Heat send them.
    parallel: bool = False


SCENARIOS = (
    Scenario(
        title="Spread a database over the racks",
        aim="losing a rack costs as few members as possible",
        is_met=lambda outcome: outcome.split == [2, 2, 2],
        count=6,
        hints={"holistic:rack": "spread"},
    ),
    Scenario(
        title="Hadoop's two-plus-one",
        aim="two replicas share a rack, and the third is in another",
        is_met=lambda outcome: outcome.split == [2, 1],
        count=3,
        hints={
            "holistic:rack:max_servers": "2",
            "holistic:rack:min_domains": "2",
            "holistic:rack:max_domains": "2",
        },
    ),
    Scenario(
        title="A burst of parallel boots",
        aim="all ten start, each on a host of its own",
        is_met=lambda outcome: len(set(outcome.members)) == 10,
        count=10,
        hints={},
        policy="anti-affinity",
        parallel=True,
    ),
    Scenario(
        title="A rule that cannot be kept",
        aim="four members cannot have a rack each, so refuse them and say why",
        is_met=lambda outcome: (
            not outcome.members and all("rack" in fault for fault in outcome.faults)
        ),
        count=4,
        hints={"holistic:rack": "anti-affinity"},
    ),
)


class ScenarioRunner:
    """Runs the scenarios. It boots as a tenant, and reads the result as the admin."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._admin = Client(sandbox.env("admin"))
        self._tenant = Client(sandbox.env("demo"))

    def fill_older_racks(self) -> None:
        """Half fill all racks but r1. On equal hosts, Nova would choose by chance."""
        ids = [
            self._admin.boot(flavor="large", name="neighbour", host=host)[0]
            for host, rack in self._admin.racks().items()
            if rack != "r1"
        ]
        for server in self._admin.wait(ids):
            if server["status"] != "ACTIVE":
                raise SandboxError(f"a plain boot failed: {server.get('fault')}")

    def run(self, scenario: Scenario) -> ScenarioResult:
        hints = {"group": self._tenant.create_group(scenario.policy), **scenario.hints}
        counts = [1] * scenario.count if scenario.parallel else [scenario.count]
        with ThreadPoolExecutor(len(counts)) as pool:
            answers = pool.map(lambda n: self._tenant.boot(n, hints=hints), counts)
            ids = [server_id for answer in answers for server_id in answer]
        members = self._admin.wait(ids)
        outcome = ScenarioResult(
            racks=self._admin.racks(),
            members=[each[HOST] for each in members if each["status"] == "ACTIVE"],
            neighbours=[
                each[HOST] for each in self._admin.servers() if each["id"] not in ids
            ],
            faults=[
                each.get("fault", {}).get("message", each["status"])
                for each in members
                if each["status"] != "ACTIVE"
            ],
        )
        self._tenant.delete(ids)
        return outcome
