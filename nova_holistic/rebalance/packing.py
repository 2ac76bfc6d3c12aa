"""Vector bin packing by weighted local search.

Close a bin, put its items wherever they overflow least, and move and swap items until
nothing overflows. An overflow that persists gains weight, which drives the search on.
A MILP proves small cases best, but among many like bins it finds nothing in time.
"""

from collections import Counter

import networkx
import numpy as np
from numpy.typing import NDArray

from nova_holistic.shortlist.arrays import Integers, Mask, Vector
from nova_holistic.solver.clock import Deadline

#: Steps without closing a bin before giving up, for each pair of items.
_PATIENCE = 15
#: So that a tiny overflow is not as good as none.
_FINE = 0.02
_TENURE = 5


class Packing:
    def __init__(self, sizes: Vector, room: Vector, allowed: Mask, kept: Mask) -> None:
        """Items by dimensions, bins by dimensions, and items by bins.

        The ``kept`` bins are in use whatever they get.
        """
        self._scale = np.maximum(1, room.max(axis=0))
        self._sizes, self._room = sizes, room
        self._allowed = allowed
        self._kept = kept
        self._luck = np.random.default_rng(0)

    def tighten(self, bins: Integers, least: int, deadline: Deadline) -> Integers:
        """From the bin of each item, the same in fewer bins, down to ``least``."""
        steps = _PATIENCE * len(bins) ** 2
        while steps > 0 and deadline.left:
            is_open = self._kept | (np.bincount(bins, minlength=len(self._room)) > 0)
            closable = np.flatnonzero(is_open & ~self._kept)
            if is_open.sum() <= least or not len(closable):
                break
            worth = ((self._load(bins) + self._room) / self._scale).sum(axis=1)
            doubt = self._luck.random(len(closable)) * (
                steps < _PATIENCE * len(bins) ** 2
            )
            is_open[closable[np.argmin(worth[closable] + doubt)]] = False
            allowance = _PATIENCE * len(bins) ** 2 // 4 + 1
            found = self._search(bins.copy(), is_open, allowance, deadline)
            if found is None:
                steps -= allowance
            else:
                bins, steps = found, _PATIENCE * len(bins) ** 2
        return bins

    def relabel(self, bins: Integers, origins: Integers) -> Integers:
        """Exchange like bins, so that as many items as can be are where they began."""
        marks = [
            (bin_,) if kept else (room.tobytes(), allowed.tobytes())
            for bin_, (kept, room, allowed) in enumerate(
                zip(self._kept, self._room, self._allowed.T, strict=True)
            )
        ]
        graph: networkx.Graph[int] = networkx.Graph()
        for (now, then), n in Counter(
            zip(bins.tolist(), origins.tolist(), strict=True)
        ).items():
            if then >= 0 and marks[now] == marks[then]:
                graph.add_edge(now, ~then, weight=n)
        labels = {max(pair): ~min(pair) for pair in networkx.max_weight_matching(graph)}
        free = set(range(len(marks))) - set(labels.values())
        for bin_ in sorted(set(bins.tolist()) - labels.keys()):
            labels[bin_] = min(each for each in free if marks[each] == marks[bin_])
            free.remove(labels[bin_])
        return np.array([labels[each] for each in bins.tolist()], np.int64)

    def _load(self, bins: Integers) -> Vector:
        load = np.zeros(self._room.shape)
        np.add.at(load, bins, self._sizes)
        return load

    def _fines(self, over: NDArray[np.float64], weights: Vector) -> Vector:
        fines = np.where(over > 0, over / self._scale + _FINE, 0) * weights
        total: Vector = fines @ np.ones(len(self._scale))
        return total

    def _search(
        self, bins: Integers, is_open: Mask, steps: int, deadline: Deadline
    ) -> Integers | None:
        sizes, allowed, luck = self._sizes, self._allowed & is_open, self._luck
        over, weights = self._load(bins) - self._room, np.ones(self._room.shape)
        #: The step until which each item may not return to each bin.
        shut = np.where(allowed, 0, np.inf)

        def put(item: int, bin_: int, step: int) -> None:
            over[bins[item]] -= sizes[item]
            over[bin_] += sizes[item]
            shut[item, bins[item]] = max(
                shut[item, bins[item]], step + luck.integers(2, _TENURE + 2)
            )
            bins[item] = bin_

        for item in np.flatnonzero(~is_open[bins]).tolist():
            if not allowed[item].any():
                return None
            rise = self._fines(over + sizes[item], weights) - self._fines(over, weights)
            put(item, int(np.argmin(np.where(allowed[item], rise, np.inf))), 0)
        for step in range(1, steps):
            bursting = np.flatnonzero((over > 0).any(axis=1))
            if not len(bursting):
                return bins
            if not step % 256 and not deadline.left:
                break
            here = bursting[luck.integers(len(bursting))]
            items = np.flatnonzero(bins == here)
            fines, mine = self._fines(over, weights), sizes[items, None]
            # Each of the bin's items to each other bin, and in exchange for each item.
            moves = self._fines(over + mine, weights) - fines
            moves += self._fines(over[here] - mine, weights[here])
            moves[shut[items] > step] = moves[:, here] = np.inf
            gaps = mine - sizes
            swaps = self._fines(over[bins] + gaps, weights[bins]) - fines[bins]
            swaps += self._fines(over[here] - gaps, weights[here])
            swaps[(shut[items][:, bins] > step) | (shut[:, here] > step)] = np.inf
            swaps[:, items] = np.inf
            move, swap = int(moves.argmin()), int(swaps.argmin())
            if min(moves.flat[move], swaps.flat[swap]) >= fines[here] - 1e-9:
                weights[here] += over[here] > 0
            elif moves.flat[move] <= swaps.flat[swap]:
                put(items[move // len(over)], move % len(over), step)
            else:
                other = swap % len(bins)
                put(items[swap // len(bins)], bins[other], step)
                put(other, here, step)
        return None
