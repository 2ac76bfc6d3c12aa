"""Vector bin packing by weighted local search.

Close a bin, put its items wherever they overflow least, and move and swap items until
nothing overflows. An overflow that persists gains weight, so that the search leaves a
local minimum. A MILP would find nothing in time among so many equal bins.
"""

from collections import Counter

import networkx
import numpy as np
from numpy.typing import NDArray

from nova_holistic.shortlist.arrays import Integers, Mask, Vector
from nova_holistic.solver.clock import Deadline

#: The search gives up after this many steps per pair of items without closing a bin.
_STEPS_PER_PAIR = 15
#: Added for any overflow, so that a tiny one is clearly worse than none.
_LEAST_PENALTY = 0.02
#: An item may not return to a bin for a random number of steps, up to about this.
_TABU_STEPS = 5


class BinPacking:
    def __init__(self, sizes: Vector, room: Vector, allowed: Mask, kept: Mask) -> None:
        """The shapes are (items, dimensions), (bins, dimensions) and (items, bins).

        The ``kept`` bins hold something else, and so cannot be closed.
        """
        self._scale = np.maximum(1, room.max(axis=0))
        self._sizes, self._room = sizes, room
        self._allowed = allowed
        self._kept = kept
        self._random = np.random.default_rng(0)

    def tighten(self, bins: Integers, least: int, deadline: Deadline) -> Integers:
        """Given each item's bin, return a packing in fewer bins, down to ``least``."""
        steps = _STEPS_PER_PAIR * len(bins) ** 2
        while steps > 0 and deadline.left:
            is_open = self._kept | (np.bincount(bins, minlength=len(self._room)) > 0)
            closable = np.flatnonzero(is_open & ~self._kept)
            if is_open.sum() <= least or not len(closable):
                break
            value = ((self._load(bins) + self._room) / self._scale).sum(axis=1)
            noise = self._random.random(len(closable)) * (
                steps < _STEPS_PER_PAIR * len(bins) ** 2
            )
            is_open[closable[np.argmin(value[closable] + noise)]] = False
            budget = _STEPS_PER_PAIR * len(bins) ** 2 // 4 + 1
            found = self._search(bins.copy(), is_open, budget, deadline)
            if found is None:
                steps -= budget
            else:
                bins, steps = found, _STEPS_PER_PAIR * len(bins) ** 2
        return bins

    def relabel(self, bins: Integers, origins: Integers) -> Integers:
        """Exchange equal bins, so that as many items as possible need not move."""
        signatures = [
            (bin_,) if kept else (room.tobytes(), allowed.tobytes())
            for bin_, (kept, room, allowed) in enumerate(
                zip(self._kept, self._room, self._allowed.T, strict=True)
            )
        ]
        graph: networkx.Graph[int] = networkx.Graph()
        for (now, then), n in Counter(
            zip(bins.tolist(), origins.tolist(), strict=True)
        ).items():
            if then >= 0 and signatures[now] == signatures[then]:
                graph.add_edge(now, ~then, weight=n)
        labels = {max(pair): ~min(pair) for pair in networkx.max_weight_matching(graph)}
        free = set(range(len(signatures))) - set(labels.values())
        for bin_ in sorted(set(bins.tolist()) - labels.keys()):
            labels[bin_] = min(
                each for each in free if signatures[each] == signatures[bin_]
            )
            free.remove(labels[bin_])
        return np.array([labels[each] for each in bins.tolist()], np.int64)

    def _load(self, bins: Integers) -> Vector:
        load = np.zeros(self._room.shape)
        np.add.at(load, bins, self._sizes)
        return load

    def _penalties(self, over: NDArray[np.float64], weights: Vector) -> Vector:
        penalties = np.where(over > 0, over / self._scale + _LEAST_PENALTY, 0) * weights
        total: Vector = penalties @ np.ones(len(self._scale))
        return total

    def _search(
        self, bins: Integers, is_open: Mask, steps: int, deadline: Deadline
    ) -> Integers | None:
        sizes, allowed, random = self._sizes, self._allowed & is_open, self._random
        over, weights = self._load(bins) - self._room, np.ones(self._room.shape)
        #: The step until which each item may not return to each bin.
        tabu = np.where(allowed, 0, np.inf)

        def put(item: int, bin_: int, step: int) -> None:
            over[bins[item]] -= sizes[item]
            over[bin_] += sizes[item]
            tabu[item, bins[item]] = max(
                tabu[item, bins[item]], step + random.integers(2, _TABU_STEPS + 2)
            )
            bins[item] = bin_

        for item in np.flatnonzero(~is_open[bins]).tolist():
            if not allowed[item].any():
                return None
            rise = self._penalties(over + sizes[item], weights) - self._penalties(
                over, weights
            )
            put(item, int(np.argmin(np.where(allowed[item], rise, np.inf))), 0)
        for step in range(1, steps):
            overfull = np.flatnonzero((over > 0).any(axis=1))
            if not len(overfull):
                return bins
            if not step % 256 and not deadline.left:
                break
            here = overfull[random.integers(len(overfull))]
            items = np.flatnonzero(bins == here)
            penalties, own = self._penalties(over, weights), sizes[items, None]
            # Score each move of an item to another bin, and each swap of two items.
            moves = self._penalties(over + own, weights) - penalties
            moves += self._penalties(over[here] - own, weights[here])
            moves[tabu[items] > step] = moves[:, here] = np.inf
            gaps = own - sizes
            swaps = self._penalties(over[bins] + gaps, weights[bins]) - penalties[bins]
            swaps += self._penalties(over[here] - gaps, weights[here])
            swaps[(tabu[items][:, bins] > step) | (tabu[:, here] > step)] = np.inf
            swaps[:, items] = np.inf
            move, swap = int(moves.argmin()), int(swaps.argmin())
            if min(moves.flat[move], swaps.flat[swap]) >= penalties[here] - 1e-9:
                weights[here] += over[here] > 0
            elif moves.flat[move] <= swaps.flat[swap]:
                put(items[move // len(over)], move % len(over), step)
            else:
                other = swap % len(bins)
                put(items[swap // len(bins)], bins[other], step)
                put(other, here, step)
        return None
