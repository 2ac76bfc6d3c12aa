"""Letting one worker of the whole cloud do a piece of work, even if that one dies."""

import contextlib
import time
from collections.abc import Iterator

from oslo_db import exception

from nova_holistic.store.database import Database
from nova_holistic.store.tables import LEASES


@contextlib.contextmanager
def lease(database: Database, subject: str, seconds: int) -> Iterator[bool]:
    """Yields whether this worker has it.

    After an error it is kept until it expires, since a write may still be on its way.
    """
    now = int(time.time())
    ours = {"subject": subject, "expires": now + seconds}
    try:
        database.write(
            LEASES.delete().where(LEASES.c.expires < now), LEASES.insert().values(ours)
        )
    except exception.DBDuplicateEntry:
        yield False
    else:
        yield True
        database.write(LEASES.delete().filter_by(**ours))
