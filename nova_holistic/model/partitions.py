"""Dealing a group's members to its partitions.

Under ``holistic:rack=partition`` each member is in one partition, and no rack has
members of two. A member that names none is dealt to one, and then keeps it.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

#: The partition of members that name none, in a group without ``holistic:partitions``.
#: No new server can join it.
UNNAMED = ""


def deal(taken: Iterable[str], servers: int, count: int, turn: int = 0) -> list[str]:
    """A partition for each of some new servers: each time, the smallest.

    ``taken`` has the partition of each member so far. While there are fewer than
    ``count`` partitions, the lowest unused number is a new one. Each ``turn`` breaks
    ties in another way: first by which partition begins, and then by which ones get
    the servers of the last round.
    """
    sizes = Counter(taken)
    unused = (name for name in map(str, itertools.count(1)) if name not in sizes)
    names = [*sizes, *itertools.islice(unused, max(0, count - len(sizes)))]
    names.sort(key=lambda name: (len(name), name))
    names = names[turn % len(names) :] + names[: turn % len(names)]
    dealt = []
    for _ in range(servers):
        dealt.append(smallest := min(names, key=sizes.__getitem__))
        sizes[smallest] += 1
    if dealt and turn >= len(names):
        last = sizes[dealt[-1]]
        tied = [n for n in names if sizes[n] < last or n in dealt]
        chosen = sum(sizes[name] == last for name in tied)
        ways = itertools.cycle(itertools.combinations(sorted(tied), chosen))
        dealt[-chosen:] = next(itertools.islice(ways, turn - len(names), None))
    return dealt


def deal_in_place(
    known: Mapping[str, str], domains: Mapping[str, str | None], count: int | None
) -> dict[str, str]:
    """A partition for each existing member that is not in ``known``.

    ``domains`` has the domain of every member, or None if it has no host. Partitions
    end as even as by ``deal``. Within that, a member joins a partition that its domain
    has, and a domain's members stay together, so that few of them have to move.
    """
    undealt = sorted(domains.keys() - known.keys())
    if not count:
        return dict.fromkeys(undealt, UNNAMED)
    if not undealt:
        return {}
    vacancies = _Vacancies(known.values(), len(undealt), count)
    present: dict[str | None, Counter[str]] = defaultdict(Counter)
    for server, name in known.items():
        present[domains.get(server)][name] += 1
    by_domain = defaultdict(list)
    for server in undealt:
        by_domain[domains[server]].append(server)

    dealt: dict[str, str] = {}
    left_over = by_domain.pop(None, [])
    # Domains that have a partition go first, or a new domain could take its vacancies.
    for domain in sorted(by_domain, key=lambda d: (not present[d], -len(by_domain[d]))):
        servers, here = by_domain[domain], present[domain]
        name = max(vacancies.names(), key=lambda n: (here[n], vacancies.of(n)))
        staying = servers[: vacancies.of(name)]
        dealt.update(dict.fromkeys(staying, name))
        vacancies.fill(name, len(staying))
        left_over += servers[len(staying) :]
    for server in left_over:
        dealt[server] = name = max(vacancies.names(), key=vacancies.of)
        vacancies.fill(name, 1)
    return dealt


class _Vacancies:
    """How many servers each partition may take, if all are to end as even as by deal.

    The last round of a deal may reach only some of the partitions. Any may be those.
    """

    def __init__(self, taken: Collection[str], servers: int, count: int) -> None:
        dealt = deal(taken, servers, count)
        self._sizes = Counter(taken)
        final = self._sizes + Counter(dealt)
        self._names = sorted(final, key=lambda name: (len(name), name))
        #: The size that the last round gives, and how many partitions it reaches.
        self._top = final[dealt[-1]]
        self._last_round = sum(final[name] == self._top for name in set(dealt))

    def of(self, name: str) -> int:
        most = self._top if self._last_round else self._top - 1
        return max(0, most - self._sizes[name])

    def names(self) -> list[str]:
        return list(filter(self.of, self._names))

    def fill(self, name: str, servers: int) -> None:
        self._sizes[name] += servers
        if self._sizes[name] == self._top:
            self._last_round -= 1
