"""Runs the operator's program for one host, and records its success.

This is a process of its own, so that it outlives a ``maintain`` that is killed. A
program that succeeds after the kill is then not run again.
"""

import subprocess
import sys
from pathlib import Path

from nova_holistic.maintenance.record import RunRecord


def main(directory: str, program: str, host: str) -> int:
    try:
        status = subprocess.call([program, host])
    except OSError as error:
        print(f"cannot run {program}: {error.strerror}", file=sys.stderr)
        return 126
    except KeyboardInterrupt:
        return 130
    if status == 0:
        RunRecord(Path(directory)).finish(host)
    # As a shell reports a signal.
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
