"""Chooses a Cinder pool for each volume.

p[v, i, q] is 1 if server i's volume v goes to pool q. Where a volume is near or apart
from its server, s[i, c] is 1 if that server is in cell c, a domain at each level that
those rules name. The s of a kind add up to its servers in each cell.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from nova_holistic.model.hosts import Host
from nova_holistic.model.layout import Amount, Layout
from nova_holistic.model.plan import Cause, Plan
from nova_holistic.model.plugins import Constraint, Cost, Row
from nova_holistic.model.problem import Kind, Option, Problem
from nova_holistic.model.rules import Mode
from nova_holistic.patterns.pattern import (
    SERVER,
    Pattern,
    Role,
    Volume,
    VolumeRelation,
    qualified_name,
)
from nova_holistic.patterns.placing.formula import FormulaConstraint

#: How many more pools a volume is offered than it needs.
_SPARE = 4

Cell = tuple[str, ...]
#: Identifies one volume: its role, its server's number, and its name.
VolumeId = tuple[str, int, str]


@dataclass(frozen=True)
class Pool:
    name: str
    #: In GB, less what other patterns are about to take.
    free: float = field(compare=False)
    labels: Mapping[str, str] = field(compare=False)
    #: Cinder's availability zone.
    zone: str | None = field(default=None, compare=False)


#: The pools of the right type for each volume that has a rule, by ``ROLE.VOLUME``.
Pools = Mapping[str, Sequence[Pool]]


class PoolChoice(Cost):
    """The volumes' constraints, and a cost that prefers empty pools as Cinder does."""

    def __init__(
        self, pattern: Pattern, pools: Pools, problem: Problem, in_full: bool
    ) -> None:
        """Unless ``in_full``, each volume is offered only its likeliest pools."""
        self._kinds = problem.kinds
        self._volumes = [
            (r, v) for r, v in pattern.volumes() if qualified_name(r, v) in pools
        ]
        self._pools = {
            qualified_name(role, volume): pools[qualified_name(role, volume)]
            if in_full
            else self._likeliest(role, volume, pools[qualified_name(role, volume)])
            for role, volume in self._volumes
        }
        self._levels = {
            role.name: sorted(
                {
                    r.level
                    for v in role.volumes
                    for r in v.relations
                    if r.other == SERVER
                }
            )
            for role in pattern.roles.values()
        }
        self._cells = {
            kind: list(dict.fromkeys(self._cell(kind, o.host) for o in kind.options))
            for kind in self._kinds
            if self._levels[kind.role]
        }

    def constraints(self) -> Iterator[Constraint]:
        yield FormulaConstraint(None, self._one_each)
        space = Cause("the free space for volumes", "Try fewer or smaller volumes.")
        yield FormulaConstraint(space, self._space)
        for role, volume in self._volumes:
            name, about = qualified_name(role, volume), (role, volume)
            for relation in volume.relations:
                word = "near" if relation.together else "apart from"
                other = "its server" if relation.other == SERVER else relation.other
                cause = Cause(f"{name} {word} {other} by {relation.level}")
                yield FormulaConstraint(cause, partial(self._related, *about, relation))
            for level, mode in volume.rules.items():
                cause = Cause(f"{level}={mode} for {name}")
                yield FormulaConstraint(
                    cause, partial(self._among_copies, *about, level, mode)
                )
            if volume.pin:
                yield FormulaConstraint(
                    Cause(f"the pin of {name}"), partial(self._pinned, *about)
                )

    def cost(self, layout: Layout) -> Amount:
        offered = [pool.free for pools in self._pools.values() for pool in pools]
        most = max([1, *offered])
        return layout.total(
            (1 - pool.free / most) * chosen
            for role, volume in self._volumes
            for nth in range(role.size)
            for pool, chosen in self._choices(layout, role, nth, volume)
        )

    def counts(self, layout: Layout, name: str, level: str) -> dict[str | None, Amount]:
        """Count a volume's copies in each domain. None stands for unlabelled pools."""
        return layout.tally(
            pair
            for role, volume in self._volumes
            if qualified_name(role, volume) == name
            for nth in range(role.size)
            for pair in self._volume_domains(layout, role, nth, volume, level).items()
        )

    def pools_in(self, plan: Plan) -> dict[VolumeId, Pool]:
        return {
            (role.name, nth, volume.name): pool
            for role, volume in self._volumes
            for nth in range(role.size)
            for pool in self._pools[qualified_name(role, volume)]
            if (role.name, nth, volume.name, pool) in plan.choices
        }

    def options_in(self, plan: Plan) -> dict[tuple[str, int], Option]:
        """Give each server a host in the cell that was assumed for its volumes."""
        found = {}
        for request, assignments in plan.placed.items():
            kind, places = request.kind, defaultdict(list)
            for each in assignments:
                places[self._cell(kind, each.option.host)].append(each.option)
            for nth in kind.numbers:
                chosen = (c for c in places if (kind.role, nth, c) in plan.choices)
                found[kind.role, nth] = places[next(chosen, ())].pop()
        return found

    def _likeliest(
        self, role: Role, volume: Volume, pools: Sequence[Pool]
    ) -> list[Pool]:
        hosts = [o.host for k in self._kinds if k.role == role.name for o in k.options]
        wanted = dict(volume.pin) | {
            each.level: list({host.domain(each.level) for host in hosts})
            for each in volume.relations
            if each.other == SERVER and each.together
        }
        suited = [p for p in pools if all(p.labels.get(k) in wanted[k] for k in wanted)]
        suited.sort(key=lambda pool: -pool.free)
        enough = (role.size + _SPARE) * len(role.volumes)
        enough = max([enough, *(2 * len(domains) for domains in wanted.values())])
        # Offer at least one pool, so that a refusal can name the rule responsible.
        return suited[:enough] or list(pools[:1])

    def _cell(self, kind: Kind, host: Host) -> Cell:
        return tuple(
            host.domain(level) if host.is_labelled(level) else ""
            for level in self._levels[kind.role]
        )

    def _choices(
        self, layout: Layout, role: Role, nth: int, volume: Volume
    ) -> list[tuple[Pool, Amount]]:
        return [
            (pool, layout.chosen((role.name, nth, volume.name, pool)))
            for pool in self._pools[qualified_name(role, volume)]
        ]

    def _volume_domains(
        self, layout: Layout, role: Role, nth: int, volume: Volume, level: str
    ) -> dict[str | None, Amount]:
        choices = self._choices(layout, role, nth, volume)
        return layout.tally((pool.labels.get(level), x) for pool, x in choices)

    def _server_domains(
        self, layout: Layout, role: Role, nth: int, level: str
    ) -> dict[str | None, Amount]:
        kind = next(k for k in self._kinds if k.role == role.name and nth in k.numbers)
        at = self._levels[role.name].index(level)
        return layout.tally(
            (cell[at] or None, layout.chosen((role.name, nth, cell)))
            for cell in self._cells[kind]
        )

    def _one_each(self, layout: Layout) -> Iterator[Row]:
        for role, volume in self._volumes:
            for nth in range(role.size):
                choices = self._choices(layout, role, nth, volume)
                yield layout.total(chosen for _, chosen in choices) == 1
        for kind, cells in self._cells.items():
            servers = layout.tally(
                (self._cell(kind, slot.host), slot.servers)
                for slot in layout.slots_of([kind])
            )
            chosen = {
                (nth, cell): layout.chosen((kind.role, nth, cell))
                for nth, cell in itertools.product(kind.numbers, cells)
            }
            for nth in kind.numbers:
                yield layout.total(chosen[nth, cell] for cell in cells) == 1
            for cell in cells:
                there = layout.total(chosen[nth, cell] for nth in kind.numbers)
                yield there == servers.get(cell, 0)

    def _space(self, layout: Layout) -> Iterator[Row]:
        """Keep each pool's volumes within its room, which depends on their type.

        Cinder may make the volumes in any order, so all that a pool is given must
        fit in the room that it has for each type among them.
        """
        choices = [
            (pool, volume.size, chosen)
            for role, volume in self._volumes
            for nth in range(role.size)
            for pool, chosen in self._choices(layout, role, nth, volume)
        ]
        used = layout.tally((pool, size * chosen) for pool, size, chosen in choices)
        users = layout.tally(((pool, int(pool.free)), x) for pool, _, x in choices)
        most = dict(sorted(users, key=lambda each: each[1]))
        everything = sum(role.size * volume.size for role, volume in self._volumes)
        for (pool, free), count in users.items():
            if free == most[pool]:
                yield used[pool] <= free
            elif free < everything:
                yield used[pool] <= everything - (everything - free) * layout.any(count)

    def _related(
        self, role: Role, volume: Volume, relation: VolumeRelation, layout: Layout
    ) -> Iterator[Row]:
        other = next((v for v in role.volumes if v.name == relation.other), None)
        level = relation.level
        for nth in range(role.size):
            volume_in = self._volume_domains(layout, role, nth, volume, level)
            other_in = (
                self._volume_domains(layout, role, nth, other, level)
                if other
                else self._server_domains(layout, role, nth, level)
            )
            yield volume_in.pop(None, 0) + other_in.pop(None, 0) == 0
            for domain in volume_in | other_in:
                here, there = volume_in.get(domain, 0), other_in.get(domain, 0)
                yield here == there if relation.together else here + there <= 1

    def _among_copies(
        self, role: Role, volume: Volume, level: str, mode: Mode, layout: Layout
    ) -> Iterator[Row]:
        counts = self.counts(layout, qualified_name(role, volume), level)
        yield counts.pop(None, 0) == 0
        if mode is Mode.AFFINITY:
            yield layout.total(map(layout.any, counts.values())) <= 1
        else:
            yield from (each <= 1 for each in counts.values())

    def _pinned(self, role: Role, volume: Volume, layout: Layout) -> Iterator[Row]:
        for level, names in volume.pin.items():
            counts = self.counts(layout, qualified_name(role, volume), level)
            yield layout.total(counts[d] for d in counts if d not in names) == 0
