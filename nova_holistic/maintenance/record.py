"""What a run has done so far, so that another can resume it.

It is a directory with a file for each host, under ``started`` or ``finished``. The file
has the program's path. Renaming is atomic, so no kill can leave a host half finished.
"""

import contextlib
import datetime
import fcntl
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO
from urllib import parse

from nova_holistic.model.errors import InputError
from nova_holistic.model.progress import Progress

_STARTED, _FINISHED = "started", "finished"


class RunRecord:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    @contextlib.contextmanager
    def locked(self, progress: Progress) -> Iterator[IO[str]]:
        """Yields a file that each program's supervisor inherits, and keeps locked."""
        with contextlib.ExitStack() as stack:
            try:
                for name in (_STARTED, _FINISHED):
                    (self.directory / name).mkdir(parents=True, exist_ok=True)
                run, programs = (
                    stack.enter_context((self.directory / name).open("w"))
                    for name in ("run.lock", "programs.lock")
                )
            except OSError as error:
                raise InputError(
                    f"cannot write {self.directory}: {error.strerror}"
                ) from None
            if not _try_lock(run):
                raise InputError(f"another run of maintain is using {self.directory}")
            if not _try_lock(programs):
                progress("Waiting for a program that an earlier run started")
                fcntl.flock(programs, fcntl.LOCK_EX)
            yield programs

    @property
    def started(self) -> set[str]:
        """The hosts for which the program was started, and has not succeeded."""
        return self._hosts(_STARTED)

    @property
    def finished(self) -> set[str]:
        return self._hosts(_FINISHED)

    def finished_at(self, host: str) -> datetime.datetime:
        seconds = self._path(_FINISHED, host).stat().st_mtime
        return datetime.datetime.fromtimestamp(seconds)

    def finished_by(self, host: str) -> str:
        return os.fsdecode(self._path(_FINISHED, host).read_bytes())

    def start(self, host: str, program: str) -> None:
        self._path(_STARTED, host).write_bytes(os.fsencode(program))

    def finish(self, host: str) -> None:
        self._path(_STARTED, host).touch()
        self._path(_STARTED, host).replace(self._path(_FINISHED, host))

    def forget(self, hosts: Iterable[str]) -> None:
        """These hosts will get a wave again. One that has only started is kept."""
        for host in hosts:
            self._path(_FINISHED, host).unlink(missing_ok=True)

    def _hosts(self, stage: str) -> set[str]:
        return {
            parse.unquote(each.stem) for each in self.directory.glob(f"{stage}/*.host")
        }

    def _path(self, stage: str, host: str) -> Path:
        return self.directory / stage / f"{parse.quote(host, safe='')}.host"


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
