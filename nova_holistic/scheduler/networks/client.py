"""Reading from Neutron as the user in ``[neutron]``, with a limit on waiting."""

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, wait
from functools import cached_property
from typing import Any, TypeVar

from nova import utils

from nova_holistic.model.neutron import Json

_T = TypeVar("_T")

#: A read goes on this long after its caller has stopped waiting, since its answer may
#: serve the next request.
_GRACE_SECONDS = 60
_PAGE = 50
#: So many ids fit in a URL.
_IDS_PER_CALL = 100


class NeutronUnavailable(Exception):
    """Neutron gave an error, or no answer in time."""


class NeutronClient:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        #: By subject: a read that was not answered in time, and until when it stops
        #: others.
        self._overdue: dict[Hashable, tuple[Future[Any], float]] = {}
        #: When a page of a long list last arrived.
        self._paged_at = 0.0

    @cached_property
    def _adapter(self) -> Any:
        return utils.get_ksa_adapter("network")

    def availability(self, network: str) -> Any:
        answer = self._get(f"/v2.0/network-ip-availabilities/{network}", {})
        return answer["network_ip_availability"]

    def listed(self, collection: str, **query: Any) -> list[Json]:
        """In pages, so that a long list is not taken for a Neutron that hangs."""
        found, has_more = self._page(collection, _PAGE, query)
        while has_more:
            self._paged_at = time.monotonic()
            query["marker"] = found[-1]["id"]
            page, has_more = self._page(collection, _PAGE, query)
            found += page
        return found

    def having(
        self, collection: str, key: str, ids: Sequence[str], **query: Any
    ) -> list[Json]:
        """Those whose field ``key`` is one of the ids, of which there may be many."""
        found = []
        for first in range(0, len(ids), _IDS_PER_CALL):
            if first:
                self._paged_at = time.monotonic()
            some = {key: ids[first : first + _IDS_PER_CALL]}
            found += self.listed(collection, **some, **query)
        return found

    def _page(
        self, collection: str, limit: int, query: Json
    ) -> tuple[list[Json], bool]:
        page = self._get(f"/v2.0/{collection}", {**query, "limit": limit})
        links = page.get(f"{collection}_links", ())
        return page[collection], any(link["rel"] == "next" for link in links)

    def _get(self, url: str, query: Json) -> Any:
        return self._adapter.get(
            url,
            params=query,
            timeout=self._timeout + _GRACE_SECONDS,
            # Neutron may close an idle connection just as it is used again.
            connect_retries=1,
            raise_exc=True,
        ).json()

    def in_time(self, read: Callable[[], _T], subject: Hashable = None) -> _T:
        """The result of some calls to Neutron, or NeutronUnavailable.

        While one read is overdue no other is tried, so only the first requests wait
        for a Neutron that hangs. A read that may be slow even when Neutron is well
        has a ``subject``, and stops only the reads of that subject.
        """
        for earlier, until in filter(None, map(self._overdue.get, {None, subject})):
            if not earlier.done() and time.monotonic() < until:
                raise NeutronUnavailable("An earlier call is still unanswered")
        future, began = start(read), time.monotonic()
        while not future.done():
            left = max(began, self._paged_at) + self._timeout - time.monotonic()
            if left <= 0:
                self._overdue[subject] = future, time.monotonic() + _GRACE_SECONDS
                raise NeutronUnavailable(f"No answer in {self._timeout:g} s")
            wait([future], left)
        if error := future.exception():
            raise NeutronUnavailable(repr(error)) from error
        return future.result()


def start(read: Callable[[], _T]) -> Future[_T]:
    """An executor's thread would keep the service from stopping while Neutron hangs."""
    future = Future[_T]()

    def run() -> None:
        try:
            future.set_result(read())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="neutron", daemon=True).start()
    return future
