"""Settings of Python and the C library, for a process that has hundreds of threads."""

import ctypes
import os
import platform

#: Seconds that Python lets one thread compute while another waits to run. A cheap
#: question waits that long after each of its many reads and writes. So at Python's
#: default of 5 ms, a plan in the same process makes it many times slower.
#: Do not lower it further: every waiting thread wakes this often, and on a busy node
#: the wake-ups of hundreds of threads would take the CPU from the one that can run.
SWITCH_INTERVAL = 0.001

#: From glibc's malloc.h.
_M_ARENA_MAX = -8
_ARENAS = 2


def share_arenas() -> None:
    """Make threads reuse the memory that others have freed. Call it before they start.

    glibc gives threads up to eight arenas for each core, and each arena stays as large
    as the largest model that was ever solved in it.
    """
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, _ARENAS)
