"""A plan of moves as a page: the map before it, and after each of its stages."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from nova_holistic.maintenance.plan import MaintenancePlan
from nova_holistic.pages import rendering
from nova_holistic.pages.host_map import HostMap, Tiles
from nova_holistic.rebalance.plan import Method, MigrationPlan, Move
from nova_holistic.snapshot.cloud import Cloud, Node, Omission
from nova_holistic.snapshot.state import SnapshotState

#: Browsers are slow to show more squares than this. Later stages then get no map.
_MOST_TILES = 100_000


class _Stage(NamedTuple):
    title: str
    moves: Sequence[Move] = ()
    #: The hosts that are emptied in it.
    emptied: Collection[str] = ()


def of_rebalancing(
    cloud: Cloud, plan: MigrationPlan, drain: Sequence[tuple[str, str]]
) -> str:
    """``cloud`` is as it was before the plan."""
    state = SnapshotState(cloud)
    drained = {state.nodes[row].name for row in state.rows_in(drain)}
    drained -= {each.host for each in plan.stuck}
    return _render(
        state,
        "Rebalancing plan",
        [_Stage("After the moves", plan.moves, drained)],
        problems=("Not mended", plan.unmended),
        mended=plan.mended,
        left_out=plan.left_out,
    )


def of_maintenance(cloud: Cloud, plan: MaintenancePlan) -> str:
    stages = [
        _Stage(f"Wave {nth}", wave.moves, wave.hosts)
        for nth, wave in enumerate(plan.waves, 1)
    ]
    problems = [
        *((host, "cannot be emptied", *row) for host, *row in plan.obstacles()),
        *((each.host, "left alone", each.reason, "") for each in plan.skipped),
    ]
    return _render(
        SnapshotState(cloud),
        "Maintenance plan",
        stages,
        ("In no wave", problems),
        (),
        plan.left_out,
    )


def _render(
    state: SnapshotState,
    title: str,
    stages: Sequence[_Stage],
    problems: tuple[str, Sequence[Sequence[str]]],
    mended: Sequence[str],
    left_out: Sequence[Omission],
) -> str:
    stages = [_Stage("Before"), *stages]
    maps: list[Tiles | None] = [*_maps(state, stages)]
    return rendering.render(
        "plan.html",
        title=title,
        level=state.usual_level,
        hosts=len(state.nodes),
        moves=sum(len(each.moves) for each in stages),
        stages=zip(stages, maps, strict=True),
        cold=Method.COLD,
        problems=problems,
        mended=mended,
        left_out=left_out,
    )


def _maps(state: SnapshotState, stages: Sequence[_Stage]) -> Iterator[Tiles | None]:
    host_map, usage = HostMap(state, state.usual_level), state.usage()
    nodes = {node.name: node for node in state.nodes}
    done: set[str] = set()
    for nth, stage in enumerate(stages, 1):
        for move in stage.moves:
            # A plan may have given the server a made-up resource class.
            size = {
                name: amount
                for name, amount in move.server.resources.items()
                if name in usage[nodes[move.source]]
            }
            usage[nodes[move.source]].subtract(size)
            usage[nodes[move.destination]].update(size)
        is_drawn = nth <= 2 or nth * len(state.nodes) <= _MOST_TILES
        yield host_map.tiles(_describer(stage, usage, done)) if is_drawn else None
        done.update(stage.emptied)


def _describer(
    stage: _Stage, usage: dict[Node, Counter[str]], done: Collection[str]
) -> Callable[[Node], tuple[float, str, list[str]]]:
    arrivals = Counter(move.destination for move in stage.moves)
    departures = Counter(move.source for move in stage.moves)
    emptied = set(stage.emptied)

    def describe(node: Node) -> tuple[float, str, list[str]]:
        name = node.name
        notes = [
            "emptied now" if name in emptied else "done" if name in done else "",
            f"{arrivals[name]} in" if arrivals[name] else "",
            f"{departures[name]} out" if departures[name] else "",
        ]
        mark = "loses" if departures[name] > arrivals[name] else ""
        if name in emptied or arrivals[name]:
            mark = "emptied" if name in emptied else mark or "gains"
        return node.fill(usage[node]), mark, notes

    return describe
