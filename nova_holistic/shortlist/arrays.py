"""A whole cloud as arrays, with one entry for each host."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from nova_holistic.model.hosts import Host

Mask = NDArray[np.bool_]
Vector = NDArray[np.float64]
Integers = NDArray[np.int64]
Item = TypeVar("Item", bound=np.generic)

UNLABELLED = 0
#: The room of a host for which no limit is known.
UNLIMITED = 1_000_000


@dataclass(frozen=True)
class Domains:
    """The domains of one level, numbered from 1."""

    #: Each host's domain, or ``UNLABELLED``.
    codes: Integers
    by_name: Mapping[str, int]

    @classmethod
    def of(cls, hosts: Sequence[Host], level: str) -> Self:
        by_name: dict[str, int] = {}
        codes = [
            by_name.setdefault(host.domain(level), len(by_name) + 1)
            if host.is_labelled(level)
            else UNLABELLED
            for host in hosts
        ]
        return cls(np.array(codes, np.int64), by_name)

    @property
    def size(self) -> int:
        return len(self.by_name) + 1

    def counts(self, by_name: Mapping[str, int]) -> Integers:
        """A number for each domain. Names that no host has are left out."""
        counts = np.zeros(self.size, np.int64)
        for name, count in by_name.items():
            if name in self.by_name:
                counts[self.by_name[name]] = count
        return counts

    def hosts_in(self, names: Iterable[str]) -> Mask:
        return self.counts(dict.fromkeys(names, 1)).astype(bool)[self.codes]

    def sums(self, rows: Integers, amounts: Integers | None = None) -> Integers:
        """For each domain, the sum of the amounts of these hosts, or their number."""
        return np.bincount(self.codes[rows], amounts, self.size).astype(np.int64)


#: The domains of a level, by its name.
Levels = Callable[[str], Domains]


class HostEstimates(NamedTuple):
    """Estimates for one kind of server on each host. They may be out of date."""

    #: How many servers each host can take.
    room: Integers
    #: Higher is better.
    score: Vector
    #: Alternates must share their primary's cell.
    cells: Integers


def resized(array: NDArray[Item], size: int, fill: int) -> NDArray[Item]:
    """For a cloud that has gained hosts since the array was made, or had fewer."""
    if len(array) >= size:
        return array[:size]
    return np.concatenate([array, np.full(size - len(array), fill, array.dtype)])


def sum_before(codes: Integers, amounts: Integers | None = None) -> Integers:
    """For each entry, the sum of the earlier entries' amounts that have its code.

    Without amounts, it counts those entries: codes 7, 3, 7, 7 give 0, 0, 1, 2.
    """
    # NumPy sorts short integers by radix, which is several times faster.
    keys = codes.astype(np.min_scalar_type(codes.max(initial=0)))
    order = np.argsort(keys, kind="stable")
    grouped = codes[order]
    each = np.ones(len(codes), np.int64) if amounts is None else amounts[order]
    running = np.cumsum(each) - each
    is_first = np.diff(grouped, prepend=-1) != 0
    before = np.empty(len(codes), np.int64)
    before[order] = running - np.maximum.accumulate(running * is_first)
    return before
