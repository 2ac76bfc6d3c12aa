"""The operator's commands, each timed as a whole process."""

import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.bench import Figure, peak_megabytes
from benchmarks.bulk import nodes
from nova_holistic.sandbox.full import programs
from nova_holistic.snapshot import writing
from nova_holistic.snapshot.cloud import Cloud, Node, Server, ServerGroup

_SIZES = (2500, 10_000)
_GROUP = 5


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes


def measure() -> Iterator[Figure]:
    seconds = statistics.median(run("--help").seconds for _ in range(9))
    yield Figure.under(0.5, "nova-holistic --help", 0, "s", seconds)
    with tempfile.TemporaryDirectory() as folder:
        for form, write in (("json", writing.as_json), ("yaml", writing.as_yaml)):
            path, times = Path(folder, f"cloud.{form}"), []
            for hosts in _SIZES:
                path.write_text(write(cloud(hosts)))
                runs = [
                    run("audit", "--cloud", path, "-f", "json")[:2] for _ in range(3)
                ]
                seconds, peak = map(statistics.median, zip(*runs, strict=True))
                times.append(seconds)
                work = f"Audit of {10 * hosts:,} servers in {form.upper()}"
                yield Figure.under(10, work, hosts, "s", seconds)
                yield Figure.under(1000, f"{work}, memory", hosts, "MB", peak)
            growth = times[1] / times[0]
            yield Figure.under(5, f"{work}, against a quarter", hosts, "times", growth)


def cloud(hosts: int) -> Cloud:
    """Ten servers a host, at random. Half are in groups, and some break their rules."""
    rng = random.Random(0)
    size = dict(zip(nodes.CLASSES, nodes.USUAL_SIZE, strict=True))
    listed = [
        Node(each.name, topology={"zone": each.zone, "rack": each.rack}, resources=size)
        for each in nodes.uneven(hosts)
    ]
    groups = [
        ServerGroup(f"g{n}", "anti-affinity", hints={"holistic:rack": [rule]})
        for n, rule in enumerate(
            rng.choices(["spread", "anti-affinity"], k=5 * hosts // _GROUP)
        )
    ]
    servers = []
    for n in range(10 * hosts):
        vcpus = rng.choice((1, 2, 4, 8, 16))
        amounts = dict(
            zip(nodes.CLASSES, (vcpus, 4096 * vcpus, 20 * vcpus), strict=True)
        )
        server = Server(
            f"s{n}",
            host=rng.choice(listed).name,
            project=f"p{n // 500}",
            resources=amounts,
        )
        server.group = groups[n // _GROUP].name if n < _GROUP * len(groups) else None
        servers.append(server)
    return Cloud(hosts=listed, groups=groups, servers=servers)


def run(*arguments: object) -> Run:
    command = [programs.path("nova-holistic"), *map(str, arguments)]
    started = time.perf_counter()
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(command, stdout=output) as process,
    ):
        peak = 0.0
        # Not the kernel's count for the child, which starts at this process's size.
        while process.poll() is None:
            peak = max(peak, peak_megabytes(process.pid))
            time.sleep(0.005)
        seconds = time.perf_counter() - started
        output.seek(0)
        printed = output.read()
    if process.returncode not in (0, 1):
        raise RuntimeError(f"{command} ended with {process.returncode}")
    return Run(seconds, peak, printed)
