"""Splitting each request by partition, so that a kind is of one partition.

The servers of a multi-create are alike, but they may be dealt to several partitions.
The pieces of such a request are still placed all or not at all.
"""

import dataclasses
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

from nova_holistic.model.plan import Plan
from nova_holistic.model.problem import Kind, Problem, Request

_T = TypeVar("_T")


class SplitProblem:
    def __init__(self, problem: Problem) -> None:
        self._kinds: dict[tuple[Kind, str], Kind] = {}
        self._pieces = {request: self._split(request) for request in problem.requests}
        pieces = (piece for each in self._pieces.values() for piece in each.values())
        #: The problem, with the pieces as its requests.
        self.problem = dataclasses.replace(problem, requests=tuple(pieces))

    def _split(self, request: Request) -> dict[str | None, Request]:
        if len(request.kind.partitions) <= 1:
            return {None: request}
        counts = Counter(request.partitions)
        return {
            name: dataclasses.replace(
                request,
                kind=self._kind(request.kind, name),
                count=count,
                partitions=(name,) * count,
                piece_of=request if len(counts) > 1 else None,
            )
            for name, count in counts.items()
        }

    def _kind(self, kind: Kind, name: str) -> Kind:
        if (kind, name) not in self._kinds:
            only = frozenset([name])
            self._kinds[kind, name] = dataclasses.replace(kind, partitions=only)
        return self._kinds[kind, name]

    def split(self, placed: Mapping[Request, Sequence[_T]]) -> dict[Request, list[_T]]:
        """Give each piece the places of its own servers."""
        found: dict[Request, list[_T]] = {}
        for request, places in placed.items():
            for piece, place in zip(self._of_servers(request), places, strict=True):
                found.setdefault(piece, []).append(place)
        return found

    def join(
        self, placed: Mapping[Request, Sequence[_T]]
    ) -> dict[Request, tuple[_T, ...]]:
        """Undo ``split``."""
        places = {piece: iter(each) for piece, each in placed.items()}
        return {
            request: tuple(next(places[piece]) for piece in self._of_servers(request))
            for request, pieces in self._pieces.items()
            if all(piece in places for piece in pieces.values())
        }

    def join_plan(self, plan: Plan) -> Plan:
        refused = {
            request: plan.refused[piece]
            for request, pieces in self._pieces.items()
            for piece in pieces.values()
            if piece in plan.refused
        }
        return dataclasses.replace(plan, placed=self.join(plan.placed), refused=refused)

    def _of_servers(self, request: Request) -> list[Request]:
        """The piece of each of the request's servers."""
        pieces = self._pieces[request]
        if None in pieces:
            return [request] * request.count
        return [pieces[name] for name in request.partitions]


def by_whole(requests: Sequence[Request]) -> list[list[Request]]:
    """The requests in lists, each of which is placed all or not at all."""
    wholes: dict[Request, list[Request]] = {}
    for request in requests:
        wholes.setdefault(request.whole, []).append(request)
    return list(wholes.values())


def likeness(pieces: Sequence[Request]) -> Hashable:
    """Equal for two whole requests if either fits wherever the other does."""
    return frozenset((each.kind, each.count, each.size) for each in pieces)
