"""Takes away the labels that ``topology sync`` made."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from nova_holistic.labelling.applying import FailedChange, act, attempt
from nova_holistic.labelling.changes import MANAGED
from nova_holistic.live.service import Service
from nova_holistic.model.hosts import property_of
from nova_holistic.model.text import natural_key


class Removal(NamedTuple):
    """A managed aggregate that is to be deleted, or else to lose its label."""

    id: int
    name: str
    level: str
    hosts: Sequence[str]
    #: Properties that somebody else has set. An aggregate that has any is kept.
    other_properties: Sequence[str]


def plan(
    aggregates: Iterable[Mapping[str, Any]], levels: Sequence[str] = ()
) -> list[Removal]:
    """Find the managed aggregates of these levels, or of all levels."""
    removals = []
    for each in aggregates:
        level = each["metadata"].get(MANAGED)
        if level and (level in levels or not levels):
            others = sorted(each["metadata"].keys() - _own_properties(level))
            removals.append(
                Removal(each["id"], each["name"], level, each["hosts"], others)
            )
    return sorted(removals, key=lambda removal: natural_key(removal.name))


def apply(compute: Service, removals: Iterable[Removal]) -> list[FailedChange]:
    """An aggregate keeps its mark to the last, so a rerun finishes the work."""
    failures = []
    for removal in removals:
        if removal.other_properties:
            unset = {"metadata": dict.fromkeys(_own_properties(removal.level))}
            step = partial(act, compute, removal.id, set_metadata=unset)
            failures += attempt(removal.name, step)
        else:
            failures += _delete(compute, removal)
    return failures


def _delete(compute: Service, removal: Removal) -> list[FailedChange]:
    # Nova deletes only an aggregate that has no host.
    failures = []
    for host in removal.hosts:
        step = partial(act, compute, removal.id, remove_host={"host": host})
        failures += attempt(host, step)
    path = f"/os-aggregates/{removal.id}"
    return failures or attempt(removal.name, partial(compute.call, "DELETE", path))


def _own_properties(level: str) -> list[str]:
    return [property_of(level), MANAGED]
