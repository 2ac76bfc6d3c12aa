"""The scheduler's answers on which hosts a server may use: storing and finding them.

Hosts for which every answer is the same share a class, and an answer lists classes.
So a file grows with its hosts plus its answers, and not with their product.

People edit snapshots to ask "what if?". Each entry that was answered for therefore has
a checksum of the keys that Nova's filters go by. If an entry no longer matches its
checksum, the answer is not used for it. A copy under another name still matches.
"""

import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nova_holistic.model import hints
from nova_holistic.shortlist.arrays import Mask
from nova_holistic.snapshot.cloud import Cloud, Eligibility, Flavor, Node, Server


class SchedulerAnswer(NamedTuple):
    """One answer of the scheduler, before it is stored in a cloud."""

    entries: Sequence[Server | Flavor]
    #: The nodes that pass.
    nodes: Collection[Node]
    needs_dry_run: bool = False


def record(cloud: Cloud, answers: Iterable[SchedulerAnswer]) -> None:
    """Store the answers, once the cloud's entries are complete."""
    nodes = cloud.hosts
    entries: dict[tuple[bytes, bool], list[Server | Flavor]] = {}
    for answer in answers:
        passes = bytes(map(set(answer.nodes).__contains__, nodes))
        entries.setdefault((passes, answer.needs_dry_run), []).extend(answer.entries)
    if not entries:
        return
    table = np.array([np.frombuffer(passes, bool) for passes, _ in entries])
    classes: dict[bytes, str] = {}
    for node, column in zip(nodes, table.T, strict=True):
        node.host_class = classes.setdefault(column.tobytes(), f"c{len(classes) + 1}")
        node.checksum = checksum(node)
    cloud.eligibility = stored = list[Eligibility]()
    for nth, ((_, needs_dry_run), alike) in enumerate(entries.items()):
        passing = [name for column, name in classes.items() if column[nth]]
        failing = [name for column, name in classes.items() if not column[nth]]
        lists = (passing, []) if 0 < len(passing) <= len(failing) else ([], failing)
        stored.append(Eligibility(f"e{nth + 1}", *lists, needs_dry_run))
        for entry in alike:
            entry.eligibility, entry.checksum = stored[-1].name, checksum(entry)


def checksum(entry: Node | Server | Flavor) -> str:
    return f"{zlib.crc32(ascii(_filtered_by(entry)).encode()):08x}"


def _filtered_by(entry: Node | Server | Flavor) -> tuple[object, ...]:
    """The keys that Nova's filters go by. Writing and reading a file keeps them."""
    if isinstance(entry, Node):
        properties = sorted(
            (key.strip(), _sorted(each)) for key, each in entry.properties.items()
        )
        lists = (entry.traits, entry.aggregates, entry.resources)
        traits = [_sorted(provider.traits) for provider in entry.providers]
        labels = _sorted(f"{k}={name.strip()}" for k, name in entry.topology.items())
        names = (entry.cell, entry.hypervisor_type)
        return *_texts(names), labels, properties, *map(_sorted, lists), *traits
    specs = tuple(
        sorted(
            (key.strip(), value.strip())
            for key, value in entry.extra_specs.items()
            if not hints.is_ours(key)
        )
    )
    if isinstance(entry, Flavor):
        return specs
    return *_texts((entry.flavor, entry.image, entry.project, entry.zone)), specs


def _texts(values: Iterable[str | None]) -> list[str]:
    return [(each or "").strip() for each in values]


def _sorted(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(name.strip() for name in names))


def _is_unedited(entry: Node | Server | Flavor) -> bool:
    return entry.checksum is None or entry.checksum == checksum(entry)


class EligibilityTable:
    """Finds the answer that holds for a server, and the hosts that pass it."""

    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        self._answers = {answer.name: answer for answer in cloud.eligibility}
        self._flavors = {flavor.name: flavor for flavor in cloud.flavors}

    def own_answer(self, server: Server) -> Eligibility | None:
        """The answer for this server, or for one that Nova cannot tell from it."""
        if not self._answers:
            return None
        if server.eligibility and _is_unedited(server):
            return self._answers[server.eligibility]
        return self._by_kind.get(_filtered_by(server))

    def answer(self, server: Server) -> Eligibility | None:
        """The server's own answer, or else that of its flavor."""
        if own := self.own_answer(server):
            return own
        flavor = self._flavors.get(server.flavor or "")
        if not (flavor and flavor.eligibility and _is_unedited(flavor)):
            return None
        has_same_specs = _filtered_by(server)[-1] == _filtered_by(flavor)
        return self._answers[flavor.eligibility] if has_same_specs else None

    @cached_property
    def _by_kind(self) -> dict[object, Eligibility]:
        return {
            _filtered_by(server): self._answers[server.eligibility]
            for server in self._cloud.servers
            if server.eligibility and _is_unedited(server)
        }

    @cached_property
    def _classes(self) -> tuple[list[str], NDArray[np.intp]]:
        """The names of the classes, and for each host the index of its own.

        A host that the answers are not about is in the class "".
        """
        names = [
            node.host_class if node.host_class and _is_unedited(node) else ""
            for node in self._cloud.hosts
        ]
        distinct, indices = np.unique(np.array(names, str), return_inverse=True)
        return distinct.tolist(), indices

    def _hosts_in(self, is_chosen: Callable[[str], bool]) -> Mask:
        names, indices = self._classes
        mask: Mask = np.array(list(map(is_chosen, names)), bool)[indices]
        return mask

    @cached_property
    def is_judged(self) -> Mask:
        """The hosts that the answers are about."""
        return self._hosts_in(bool)

    def passing(self, answer: Eligibility) -> Mask:
        is_listed = self._hosts_in(set(answer.only or answer.excluded).__contains__)
        return self.is_judged & (is_listed if answer.only else ~is_listed)
