"""Stopping, with the cause, when one of Nova's cells does not answer.

Nova then leaves that cell's servers out of its lists without a word, and fails or
hangs when asked for hypervisors or server groups. Only the list of services says so.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from nova_holistic.live.service import TIMED_OUT, CloudError, Service
from nova_holistic.model.text import natural_key, some


class CellDown(CloudError):
    def __init__(self, detail: str) -> None:
        super().__init__(
            f"a cell is down: {detail}. Nova cannot list all hosts and servers until "
            "that cell's database answers."
        )


@contextlib.contextmanager
def all_cells(compute: Service, cells: Mapping[str, Sequence[str]]) -> Iterator[None]:
    """Wraps reads that need every cell. ``cells`` has each cell's hosts, if known."""
    check(compute, cells)
    try:
        yield
    except CellDown:
        # The services name the cell's hosts, which tells more than a server's id.
        check(compute, cells)
        raise
    except CloudError as error:
        if _may_be_a_cell(error, compute):
            check(compute, cells)
            raise _with_advice(error) from None
        raise


def check(compute: Service, cells: Mapping[str, Sequence[str]]) -> None:
    """Raises CellDown. That can take a minute, as Nova waits so long for a cell."""
    try:
        services = compute.get("/os-services", binary="nova-compute")["services"]
    except CloudError as error:
        if _may_be_a_cell(error, compute):
            raise _with_advice(error) from None
        raise
    if silent := {each["host"] for each in services if each["status"] == "UNKNOWN"}:
        named = [cell for cell, hosts in cells.items() if silent.intersection(hosts)]
        where = f" (cell {some(named)})" if named else ""
        hosts = some(sorted(silent, key=natural_key), 3)
        raise CellDown(f"Nova has no answer about {hosts}{where}")


def _may_be_a_cell(error: CloudError, compute: Service) -> bool:
    return error.service == compute.title and error.status in (500, TIMED_OUT)


def _with_advice(error: CloudError) -> CloudError:
    """The services name no host when it is cell0 that is down, or an empty cell."""
    advice = "Nova does this when a cell's database is down; see nova-api's log."
    return CloudError(f"{error}. {advice}", error.status, error.reason)
