"""A lease lets only one worker in the cloud do a task.

It expires if the worker dies.
"""

import contextlib
import time
from collections.abc import Iterator

from oslo_db import exception

from nova_holistic.store.database import Database
from nova_holistic.store.tables import LEASES


@contextlib.contextmanager
def lease(database: Database, subject: str, seconds: int) -> Iterator[bool]:
    """Yield whether this worker got the lease.

    After an error the lease is kept until it expires, because a write that it protects
    may still be in progress.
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
