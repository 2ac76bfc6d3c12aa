"""The store, and the work that each worker does between requests."""

from collections.abc import Callable
from pathlib import Path

from nova import context
from nova.db.api import api as api_db
from oslo_config import cfg
from oslo_log import log as logging

from nova_holistic.model.scheduler_mode import SchedulerMode
from nova_holistic.scheduler.concurrency import forever
from nova_holistic.scheduler.leaks.cleaner import LeakCleaner
from nova_holistic.scheduler.networks import promises
from nova_holistic.scheduler.patterns import periodic
from nova_holistic.scheduler.state import group_records
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store import alternates, importing, port_requests, refused_nics
from nova_holistic.store.database import ERRORS, Database

LOG = logging.getLogger(__name__)

_IMPORT_RETRY_SECONDS = 30
_PURGE_SECONDS = 600
_VERSION_SCAN_SECONDS = 60
#: In seconds. Short enough that a leaked claim is freed within five minutes.
_LONGEST_PAUSE = 30


def open_store(conf: cfg.ConfigOpts) -> Database:
    url = conf.holistic_database.connection
    return Database.at(url) if url else Database(api_db.context_manager)


def old_file(conf: cfg.ConfigOpts) -> Path:
    return Path(conf.state_path, importing.FILE_NAME)


def start(worker: Callable[[], Worker]) -> None:
    # Before the first request, which may be the boot of a server that the file holds.
    importer = _Importer(worker().store, old_file(cfg.CONF))
    importer.attempt()
    if not importer.is_done:
        forever("import", importer.attempt, lambda: _IMPORT_RETRY_SECONDS)

    worker().prefilters.refresh()
    forever(
        "versions of computes",
        lambda: worker().prefilters.refresh(),
        lambda: max(
            _VERSION_SCAN_SECONDS, worker().configuration.index_refresh_interval
        ),
    )

    def pause() -> int:
        return min(worker().configuration.hold_check_interval, _LONGEST_PAUSE)

    def free_leaks() -> None:
        # In shadow mode the claims are Nova's, and we leave them as Nova would.
        is_active = worker().configuration.mode is SchedulerMode.ACTIVE
        if is_active and cleaner.run_once():
            periodic.HoldMaintenance(worker()).settle_members()

    def purge_promises() -> None:
        if worker().networks.segment_hosts:
            locator = worker().locator(context.get_admin_context())
            promises.purge(worker().store, locator)

    cleaner = LeakCleaner(
        worker, cfg.CONF.oslo_concurrency.lock_path or cfg.CONF.state_path
    )
    forever("search for leaks", free_leaks, pause)
    forever("holds", lambda: periodic.HoldMaintenance(worker()).make(), pause)
    forever("record of addresses", purge_promises, lambda: _LONGEST_PAUSE)
    forever(
        "record of alternates",
        lambda: alternates.purge(worker().store),
        lambda: _PURGE_SECONDS,
    )
    forever(
        "record of refused boots",
        lambda: refused_nics.purge(worker().store),
        lambda: _PURGE_SECONDS,
    )
    forever(
        "record of ports",
        lambda: port_requests.purge(worker().store),
        lambda: _PURGE_SECONDS,
    )
    forever(
        "records of groups",
        lambda: group_records.purge(worker().store),
        lambda: _PURGE_SECONDS,
    )


class _Importer:
    """A file that cannot be imported does not stop the scheduling of other servers."""

    def __init__(self, store: Database, file: Path) -> None:
        self._store, self._file = store, file
        self.is_done = False

    def attempt(self) -> None:
        if self.is_done:
            return
        try:
            count = importing.import_file(self._store, self._file)
        except (*ERRORS, OSError):
            LOG.exception("Cannot import %s, and will try again", self._file)
            return
        self.is_done = True
        if count:
            LOG.info("Imported %d patterns from %s", count, self._file)
