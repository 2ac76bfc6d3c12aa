"""Dealing a group's members to its partitions.

Under ``holistic:rack=partition`` each member is in one partition, and no rack has
members of two. A member that names none is dealt to one, and then keeps it.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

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
    get the same numbers of members as by ``deal``. Within that, a domain's members stay
    together, so that few of them have to move.
    """
    undealt = sorted(domains.keys() - known.keys())
    if not count:
        return dict.fromkeys(undealt, UNNAMED)
    vacancies = Counter(deal(known.values(), len(undealt), count))
    present = Counter((domains.get(server), name) for server, name in known.items())
    by_domain = defaultdict(list)
    for server in undealt:
        by_domain[domains[server]].append(server)

    dealt, left_over = {}, by_domain.pop(None, [])
    for domain, servers in sorted(by_domain.items(), key=lambda each: -len(each[1])):
        name = max(
            +vacancies, key=lambda each: (present[domain, each], vacancies[each])
        )
        staying = servers[: vacancies[name]]
        dealt.update(dict.fromkeys(staying, name))
        vacancies[name] -= len(staying)
        left_over += servers[len(staying) :]
    return dealt | dict(zip(left_over, vacancies.elements(), strict=True))
