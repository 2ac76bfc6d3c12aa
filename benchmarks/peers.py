"""The peers of the day-to-day commands: greedy searches, and Ganeti's htools."""

import re
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.operated_clouds import MEMORY, Replay
from nova_holistic.snapshot.cloud import Cloud

_GROUP = "11111111-1111-1111-1111-111111111111"
_POLICY = (
    "|128,1,1024,1,1,1|1,1,1,1,0,0;1048576,256,10485760,16,8,12|rbd,plain|1.0|1024.0"
)


def greedy_waves(cloud: Cloud) -> tuple[int, Replay]:
    """Whole racks, as many at once as can be emptied. Done hosts are preferred."""
    racks = list(dict.fromkeys(node.topology["rack"] for node in cloud.hosts))
    for size in range(len(racks) - 1, 0, -1):
        replay, done = Replay(cloud), set[str]()
        waves = [racks[first : first + size] for first in range(0, len(racks), size)]
        if all(_empty(replay, wave, done) for wave in waves):
            return len(waves), replay
    raise RuntimeError("the greedy search finds no waves")


def _empty(replay: Replay, racks: list[str], done: set[str]) -> bool:
    closed = [host for host, rack in replay.racks.items() if rack in racks]
    others = [host for host, rack in replay.racks.items() if rack not in racks]
    names = [name for host in closed for name in replay.residents[host]]
    for name in sorted(names, key=lambda n: -replay.servers[n].resources[MEMORY]):
        hosts = [
            h for h in others if replay.fits(name, h) and replay.keeps_rule(name, h)
        ]
        if not hosts:
            return False
        replay.move(
            name, min(hosts, key=lambda h: (h not in done, -replay.free[h][MEMORY]))
        )
    done.update(closed)
    return True


def greedy_balance(cloud: Cloud, moves: int) -> Replay:
    """Each time, the move that most lowers the sum of the squares of free memory."""
    replay = Replay(cloud)
    for _ in range(moves):
        hosts = sorted(replay.free, key=lambda host: -replay.free[host][MEMORY])
        best = (0, "", "")
        for name, source in replay.places.items():
            size, free = (
                replay.servers[name].resources[MEMORY],
                replay.free[source][MEMORY],
            )
            for host in hosts:
                if (gain := size * (replay.free[host][MEMORY] - free - size)) <= best[
                    0
                ]:
                    break
                if replay.fits(name, host) and replay.keeps_rule(name, host):
                    best = (gain, name, host)
        if not best[0]:
            break
        replay.move(*best[1:])
    return replay


def hroller(cloud: Cloud, seconds: float) -> tuple[int, Replay] | None:
    """Its servers go back after each wave. None if it does not finish in time."""
    if not (run := _run(cloud, seconds, "hroller", "--print-moves", "--no-headers")):
        return None
    replay, waves = Replay(cloud), re.split(r"\n(?=\S)", run[0].strip())
    for wave in waves:
        moves = re.findall(r"^\s+(\S+) (\S+)$", wave, re.MULTILINE)
        origins = [(name, replay.places[name]) for name, _ in moves]
        for name, host in (*moves, *reversed(origins)):
            replay.move(name, host)
    return len(waves), replay


def hbal(cloud: Cloud, moves: int, seconds: float) -> tuple[float, Replay] | None:
    """Returns the seconds that it took, too."""
    if not (run := _run(cloud, seconds, "hbal", f"--max-length={moves}")):
        return None
    replay = Replay(cloud)
    for name, host in re.findall(
        r"^\s+\d+\. (\S+)\s+\S+\s+=> (\S+)", run[0], re.MULTILINE
    ):
        replay.move(name, host)
    return run[1], replay


def _run(cloud: Cloud, seconds: float, *command: str) -> tuple[str, float] | None:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "cloud.data")).write_text(_as_text(cloud))
        started = time.perf_counter()
        try:
            output = subprocess.check_output(
                [*command, f"--text-data={path}"], text=True, timeout=seconds
            )
        except subprocess.TimeoutExpired:
            return None
    return output, time.perf_counter() - started


def _as_text(cloud: Cloud) -> str:
    """The text format of htools(1). Disks are shared, so that servers can migrate.

    A group is an exclusion tag, and a rack is a location tag.
    """
    free = Replay(cloud).free
    hosts = (
        f"{n.name}|{n.resources[MEMORY]}|0|{free[n.name][MEMORY]}|1048576|1048576|"
        f"{n.resources['VCPU']}|{'N' if nth else 'M'}|{_GROUP}|1|"
        f"rack:{n.topology['rack']}|N|0|0|1.0"
        for nth, n in enumerate(cloud.hosts)
    )
    servers = (
        f"{s.name}|{s.resources[MEMORY]}|1024|{s.resources['VCPU']}|running|Y|{s.host}||"
        f"rbd|{f'group:{s.group}' if s.group else ''}|1|-|N"
        for s in cloud.servers
    )
    tags = ["htools:iextags:group", "htools:nlocation:rack"]
    sections = ([f"default|{_GROUP}|preferred||"], hosts, servers, tags, [_POLICY])
    return "\n\n".join("\n".join(each) for each in sections) + "\n"
