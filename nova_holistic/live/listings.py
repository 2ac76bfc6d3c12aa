"""Listing all of Nova's hypervisors, servers and server groups.

Nova's API spends milliseconds on each entry. nova-holistic-api gives the same entries
many times faster, so it is asked first. If it cannot answer, Nova is asked.
"""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from nova_holistic.live.connection import THREADS, Connection
from nova_holistic.live.service import CloudError, Service

LOG = logging.getLogger(__name__)


class Listings:
    """Yields entries in the form of Nova's API. One may come twice; the last counts."""

    def __init__(self, connection: Connection, has_api: bool) -> None:
        self._connection, self._has_api = connection, has_api

    def hypervisors(self, roots: Collection[str]) -> Iterator[Any]:
        """Nova drops the nodes that are not mapped after it has cut a page.

        A page that has no others is empty, and looks like the end of the list. So
        each of the root providers that was not listed is asked for by its id.
        """
        nova = self._connection.hypervisors
        listed = self._list(
            "hypervisors", lambda: nova.pages("/os-hypervisors/detail", "hypervisors")
        )
        return _with_missed(listed, roots, nova, "/os-hypervisors", "hypervisor")

    def servers(self, consumers: Collection[str]) -> Iterator[Any]:
        """Nova leaves a cell out of any page for which that cell is late.

        So each of the consumers in Placement that was not listed is asked for by
        its id.
        """
        nova = self._connection.compute
        listed = self._list(
            "servers",
            lambda: nova.pages("/servers/detail", "servers", all_tenants="true"),
        )
        found = _with_missed(listed, consumers, nova, "/servers", "server")
        return (each for each in found if each["status"] != "SOFT_DELETED")

    def groups(self, named: Collection[str]) -> Iterator[Any]:
        """``named`` has the ids that are in servers' hints."""
        return self._list("groups", lambda: self._groups_from_nova(named))

    def _groups_from_nova(self, named: Collection[str]) -> Iterator[Any]:
        """Nova pages groups by offset, so one is missed if another is deleted.

        A group that a server names, and that was not listed, is asked for by its id.
        """
        nova, path = self._connection.compute, "/os-server-groups"
        found: dict[str, Any] = {}
        while True:
            page = nova.get(path, all_projects="true", offset=len(found))
            if not (new := [g for g in page["server_groups"] if g["id"] not in found]):
                return _with_missed(found.values(), named, nova, path, "server_group")
            found |= {group["id"]: group for group in new}

    def _list(self, what: str, from_nova: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        if self._has_api:
            try:
                yield from self._from_api(what)
                return
            except CloudError as error:
                LOG.warning("%s. Asking Nova instead, which takes longer.", error)
                self._has_api = False
        yield from from_nova()

    def _from_api(self, what: str) -> Iterator[Any]:
        read = partial(self._connection.holistic.get, f"/v1/{what}")
        page = read()
        with ThreadPoolExecutor(1) as pool:
            while marker := page["next"]:
                # So the scheduler works on the next page while this one is used.
                coming = pool.submit(read, marker=marker)
                yield from page[what]
                page = coming.result()
        yield from page[what]


def _with_missed(
    listed: Iterable[Any], expected: Collection[str], nova: Service, path: str, key: str
) -> Iterator[Any]:
    """Yields the listed entries, and then the other expected ones that Nova has."""
    missed = set(expected)
    for each in listed:
        missed.discard(each["id"])
        yield each
    with ThreadPoolExecutor(THREADS) as pool:
        answers = pool.map(nova.find, (f"{path}/{uuid}" for uuid in sorted(missed)))
        yield from (each[key] for each in answers if each)
