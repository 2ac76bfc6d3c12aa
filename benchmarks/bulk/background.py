"""A module that runs as a process of its own, so that it slows no timed call here."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

from benchmarks.bulk.control import BulkSandbox

_ROOT = Path(__file__).parents[2]


@contextlib.contextmanager
def running(module: str, sandbox: BulkSandbox) -> Iterator[Callable[[], Any]]:
    """Run a module for the block. Give a function that asks for its next report.

    The module takes the sandbox from ``given_sandbox``, and answers each of ``asks``
    with a ``report``.
    """
    command = [sys.executable, "-m", module, str(sandbox.directory)]
    with Popen(command, bufsize=0, stdin=PIPE, stdout=PIPE, cwd=_ROOT) as process:

        def ask() -> Any:
            assert process.stdin and process.stdout
            process.stdin.write(b"\n")
            if not (line := process.stdout.readline()):
                raise RuntimeError(f"{module} has stopped")
            return json.loads(line)

        try:
            yield ask
        finally:
            process.kill()


def given_sandbox() -> BulkSandbox:
    return BulkSandbox(sys.argv[1])


def asks() -> Iterator[object]:
    """Yield at each request for a report, until the parent process has gone."""
    return iter(sys.stdin)


def report(value: Any) -> None:
    print(json.dumps(value), flush=True)
