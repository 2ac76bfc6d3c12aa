"""A large pattern's plan, and a small one's deployment, each beside the usual way."""

import contextlib
import itertools
import json
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from benchmarks.bench import OURS, Bench, Figure, peak_megabytes
from benchmarks.bulk import nodes
from benchmarks.bulk.control import BulkSandbox
from benchmarks.bulk.nodes import Amounts
from nova_holistic.model import traffic
from nova_holistic.model.hosts import RACK, ZONE
from nova_holistic.patterns import reading, rendering
from nova_holistic.patterns.pattern import Pattern
from nova_holistic.patterns.placing.traffic import as_flows
from nova_holistic.sandbox.client import Client
from nova_holistic.sandbox.full.control import FullSandbox
from nova_holistic.sandbox.full.extras import BACK_ENDS
from nova_holistic.sandbox.shape import Shape

Progress = Callable[[str], object]

_HOSTS = 10_000
_ROUNDS = 5
_FLAVORS = {
    "s": Amounts(2, 4096, 20),
    "m": Amounts(4, 16384, 40),
    "l": Amounts(8, 32768, 80),
}
#: What installing a tier's software takes.
_INSTALL_SECONDS = 20


def measure(progress: Progress) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        sandbox, hosts = BulkSandbox(folder, 2000), nodes.uneven(_HOSTS)
        racks = {node.rack: {RACK: node.rack, ZONE: node.zone} for node in hosts}
        step = len(BACK_ENDS)
        sandbox.pools = {
            name: dict(itertools.islice(racks.items(), nth, None, step))
            for nth, name in enumerate(BACK_ENDS)
        }
        with contextlib.ExitStack() as stack:
            stack.callback(sandbox.down)
            sandbox.up(Shape(), progress=progress, lock="file", extras=["cinder"])
            bench = Bench(sandbox, progress)
            stack.callback(bench.caller.close)
            bench.load(hosts)
            yield from planning(bench)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        full = FullSandbox(folder)
        stack.callback(full.down)
        full.up(Shape(), progress=progress, extras=["heat"])
        yield deploying(Client(full.env("demo")))


def application(seed: int) -> dict[str, Any]:
    """20 roles of 10 servers, 100 volumes near their servers, and 50 links."""
    rng, roles = random.Random(seed), {}
    for nth in range(20):
        role = {"count": 10, "flavor": rng.choice(list(_FLAVORS)), "image": "blank"}
        rules = {"host": "anti-affinity"} if nth < 12 else {}
        rules |= {"rack": "spread"} if nth < 4 else {}
        volumes = {"data": {"size": 20, "near": RACK}} if nth % 2 else {}
        roles[f"role{nth}"] = role | {"rules": rules, "volumes": volumes}
    pairs = rng.sample(list(itertools.combinations(roles, 2)), 50)
    return {
        "servers": roles,
        "rules": [{"between": ["role4", "role5"], RACK: "anti-affinity"}],
        "links": [{"between": pair, "mbps": rng.randint(10, 1000)} for pair in pairs],
    }


def planning(bench: Bench) -> Iterator[Figure]:
    bench.start(OURS)
    caller = bench.caller
    kind = (
        Client(bench.sandbox.env()).volume.get("/types/default").json()["volume_type"]
    )
    for name, amounts in _FLAVORS.items():
        caller.flavor(name, amounts)
    seconds, crossings = [], []
    for seed in range(_ROUNDS):
        document, started = application(seed), time.perf_counter()
        plan = caller.ask_about_pattern(OURS, "plan_pattern", document, kind["id"])
        seconds.append(time.perf_counter() - started)
        if not plan["fits"]:
            raise RuntimeError(plan["reason"])
        crossings.append(plan["traffic"])
    work = "Plan 200 servers, 100 volumes and 50 links"
    yield Figure.under(5, work, _HOSTS, "s", statistics.median(seconds))
    yield Figure.under(
        5, f"{work}, the slowest of {_ROUNDS}", _HOSTS, "s", max(seconds)
    )
    memory = max(peak_megabytes(each.pid) for each in bench.sandbox.workers(OURS))
    yield Figure.under(1000, f"{work}, memory", _HOSTS, "MB", memory)

    started = time.perf_counter()
    key = caller.ask_about_pattern(OURS, "hold_pattern", application(0), kind["id"])
    yield Figure("Plan and hold the same", _HOSTS, "s", time.perf_counter() - started)
    change = {"origin": "HELD", "status": "DELETED", "stack": {}}
    caller.ask(OURS, "advance_pattern", key=key, **change)

    pattern = _read(application(0))
    racks = _one_by_one(bench, pattern)
    zones = {r: [str(int(n) % nodes.ZONES) for n in each] for r, each in racks.items()}
    for level, domains in ((RACK, racks), (ZONE, zones)):
        baseline = traffic.crossing(*as_flows(pattern.links, domains))
        work = f"Its traffic between {level}s, beside one by one"
        yield Figure(work, _HOSTS, "Mbps", crossings[0][level], baseline)
    total = sum(link.mbps for link in pattern.links)
    yield Figure("Its traffic in all", _HOSTS, "Mbps", total)


def _read(document: Mapping[str, Any]) -> Pattern:
    return reading.read(reading.source_of(Path("pattern"), json.dumps(document)))


def _one_by_one(bench: Bench, pattern: Pattern) -> dict[str, list[str]]:
    """The racks that this driver gives separate boots, under the groups' own rules."""
    caller, racks = bench.caller, dict[str, list[str]]()
    for name, role in pattern.roles.items():
        group = role.group and caller.group(role.group.policy.value)
        for _ in range(role.size):
            order = caller.order(
                1, _FLAVORS[role.flavor.name], group=group, hints=role.hints
            )
            caller.build(order, outcome := caller.call(OURS, order))
            racks.setdefault(name, []).append(str(nodes.rack_number(outcome.hosts[0])))
    return racks


def deploying(user: Client) -> Figure:
    tiers, components = {"db": 2, "app": 2, "web": 2}, dict[str, Any]()
    for earlier, tier in itertools.pairwise([None, *tiers]):
        components[f"install-{tier}"] = {
            "server": tier,
            "run": f"sleep {_INSTALL_SECONDS}",
        }
        components[f"start-{tier}"] = {
            "server": tier,
            "after": f"install-{tier}",
            "inputs": {"backends": f"start-{earlier}.name"} if earlier else {},
            "run": 'hostname > "$heat_outputs_path.name"',
            "outputs": "name",
        }
    roles = {
        t: {"count": n, "flavor": "small", "image": "blank"} for t, n in tiers.items()
    }
    document = {"servers": roles, "components": components}

    def as_pattern() -> str:
        made = user.holistic.post("/v1/patterns", json={"text": json.dumps(document)})
        if made.json()["reason"]:
            raise RuntimeError(made.json()["reason"])
        return str(made.json()["stack"])

    def server_by_server() -> str:
        """Each server is made once those that it needs are ready."""
        template = rendering.render(_read(document), rendering.Tokens())
        for earlier, tier in itertools.pairwise(tiers):
            ready = [f"component.start-{earlier}.{n}" for n in range(tiers[earlier])]
            for nth in range(tiers[tier]):
                template["resources"][f"server.{tier}.{nth}"]["depends_on"] = ready
        user.heat.post("/stacks", json={"stack_name": "ordered", "template": template})
        return "ordered"

    def timed(create: Callable[[], str]) -> float:
        started, path = time.perf_counter(), f"/stacks/{create()}?resolve_outputs=false"
        while "PROGRESS" in (
            status := user.heat.get(path).json()["stack"]["stack_status"]
        ):
            time.sleep(0.5)
        if status != "CREATE_COMPLETE":
            raise RuntimeError(f"{create.__name__} ended as {status}")
        return time.perf_counter() - started

    # Ours goes first, and so pays for whatever Heat loads at first use.
    ours, baseline = timed(as_pattern), timed(server_by_server)
    work = "Deploy three tiers, beside server by server"
    return Figure(work, len(Shape().hosts), "s", ours, baseline)
