"""Reading from Neutron as the user in ``[neutron]``, with a limit on waiting."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cached_property
from typing import Any, TypeVar

from nova import utils

from nova_holistic.model.neutron import Json

_T = TypeVar("_T")

#: A read goes on this long after its caller has stopped waiting, since its answer may
#: serve the next request.
_GRACE_SECONDS = 60


class NeutronUnavailable(Exception):
    """Neutron gave an error, or no answer in time."""


class NeutronClient:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        #: A read that was not answered in time, and until when it stops others.
        self._overdue: tuple[Future[Any], float] | None = None

    @cached_property
    def _adapter(self) -> Any:
        return utils.get_ksa_adapter("network")

    def availability(self, network: str) -> Any:
        answer = self._get(f"/v2.0/network-ip-availabilities/{network}", {})
        return answer["network_ip_availability"]

    def listed(self, collection: str, **query: Any) -> list[Json]:
        page = self._get(url := f"/v2.0/{collection}", query)
        found = list(page[collection])
        while any(x["rel"] == "next" for x in page.get(f"{collection}_links", ())):
            page = self._get(url, query | {"marker": found[-1]["id"]})
            found += page[collection]
        return found

    def _get(self, url: str, query: Json) -> Any:
        seconds = self._timeout + _GRACE_SECONDS
        get = self._adapter.get
        return get(url, params=query, timeout=seconds, raise_exc=True).json()

    def in_time(self, read: Callable[[], _T]) -> _T:
        """The result of some calls to Neutron, or NeutronUnavailable.

        While one read is overdue no other is tried, so only the first requests wait
        for a Neutron that hangs.
        """
        overdue = self._overdue
        if overdue and not overdue[0].done() and time.monotonic() < overdue[1]:
            raise NeutronUnavailable("An earlier call is still unanswered")
        future = start(read)
        if wait([future], self._timeout).not_done:
            self._overdue = future, time.monotonic() + _GRACE_SECONDS
            raise NeutronUnavailable(f"No answer in {self._timeout:g} s")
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
