"""The checks of ``nova-holistic status``, run on a scheduler's own nova.conf."""

import functools
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

import oslo_messaging as messaging
from nova import config, context, objects
from oslo_config import cfg
from oslo_upgradecheck.upgradecheck import Code, Result, UpgradeCommands

from nova_holistic import conf
from nova_holistic.conf import queues
from nova_holistic.coordination import connect
from nova_holistic.model.errors import ConfigurationError
from nova_holistic.model.hosts import HOST
from nova_holistic.model.scheduler_mode import SchedulerMode
from nova_holistic.model.text import some
from nova_holistic.scheduler import background, configuration, drivers, fleet, launcher
from nova_holistic.scheduler.networks import status as networks
from nova_holistic.scheduler.networks.client import NeutronClient
from nova_holistic.scheduler.state.topology import AggregateTopology
from nova_holistic.solver.registry import load_class
from nova_holistic.solver.solver import Solver
from nova_holistic.store import importing, migration
from nova_holistic.store.database import ERRORS

CONF = cfg.CONF

TESTED_RELEASES = (32, 33, 34)
#: Workers take turns at a queue, so this many calls should reach each of them.
_PROBES = 64
_PROBE_SECONDS = 10


def configure(arguments: Sequence[str]) -> None:
    conf.register_opts(CONF)
    queues.name_at_random(CONF)
    launcher.take_novas_name()
    config.parse_args([sys.argv[0], *arguments])
    objects.register_all()


class StatusChecks(UpgradeCommands):
    display_title = "nova-holistic status"

    def results(self) -> list[tuple[str, Result]]:
        return [
            ("Nova version", _guarded(self._nova_version)),
            ("Options and plugins", _guarded(self._options)),
            ("Lock backend", _guarded(self._lock_backend)),
            ("Store", _guarded(self._store)),
            ("Host labels", _guarded(self._labels)),
            ("Routed networks", _guarded(self._networks)),
            ("Schedulers on the queue", _guarded(self._schedulers)),
            ("Mode", _guarded(self._mode)),
        ]

    def show(self, results: Iterable[tuple[str, Result]]) -> None:
        self._upgrade_checks = tuple(
            (name, functools.partial(lambda found, _: found, result))
            for name, result in results
        )
        self.check()

    def _nova_version(self) -> Result:
        version = metadata.version("nova")
        if int(version.split(".")[0]) in TESTED_RELEASES:
            return Result(Code.SUCCESS, f"Nova {version}.")
        tested = ", ".join(map(str, TESTED_RELEASES))
        return Result(Code.WARNING, f"Nova {version} is untested; {tested} are.")

    def _options(self) -> Result:
        load_class("scheduler driver", drivers.NAMESPACE, CONF.scheduler.driver)
        settings = configuration.read(CONF).settings
        Solver(settings)
        if CONF.scheduler.driver == "filter_scheduler":
            return Result(
                Code.WARNING, "The driver filter_scheduler ignores all rules."
            )
        return Result(
            Code.SUCCESS,
            f"Solver: {settings.solver}. "
            f"Constraints: {', '.join(settings.constraints)}. "
            f"Costs: {', '.join(settings.costs)}.",
        )

    def _lock_backend(self) -> Result:
        # The rest of the URL may hold a password.
        url = urlsplit(CONF.coordination.backend_url)
        problem = (
            _file_problem(url.path) if url.scheme == "file" else _service_problem()
        )
        if not problem and url.scheme == "file" and len(self._scheduler_hosts) > 1:
            problem = "Schedulers on several nodes may not share these files."
        if problem:
            return Result(
                Code.WARNING,
                f"{problem} Rules still hold, but parallel requests will be retried "
                "more. Set [coordination] backend_url.",
            )
        return Result(Code.SUCCESS, f"The {url.scheme} backend works.")

    def _store(self) -> Result:
        store, file = background.open_store(CONF), background.old_file(CONF)
        where = "Nova's API database"
        if CONF.holistic_database.connection:
            where = "[holistic_database] connection"
        try:
            revision = store.revision()
            if revision != migration.HEAD and not store.file:
                store.check_permission()
        except ERRORS as error:
            return Result(Code.FAILURE, f"Cannot use {where}: {_first_line(error)}")
        if store.file and len(self._scheduler_hosts) > 1:
            return Result(
                Code.FAILURE,
                "Schedulers on several nodes cannot share an SQLite file. "
                "Unset [holistic_database] connection, or name a database server.",
            )
        try:
            waiting = importing.waiting(store, file)
        except (*ERRORS, OSError) as error:
            return Result(Code.FAILURE, f"Cannot read {file}: {_first_line(error)}")
        if waiting:
            return Result(
                Code.WARNING,
                f"{len(waiting)} patterns in {file} have not been imported. This "
                "node's scheduler imports them as it starts, or logs why it cannot.",
            )
        if revision is None:
            return Result(Code.SUCCESS, f"In {where}. No table has been needed yet.")
        if revision != migration.HEAD:
            return Result(
                Code.WARNING,
                f"The tables in {where} are not up to date. A scheduler upgrades them "
                "when it next uses them; so does 'nova-holistic db sync'.",
            )
        return Result(Code.SUCCESS, f"In {where}, at revision {revision}.")

    def _labels(self) -> Result:
        admin = context.get_admin_context()
        aggregates = {each.id: each for each in self._aggregates}
        ids: dict[str, set[int]] = {}
        for aggregate in aggregates.values():
            for name in aggregate.hosts:
                ids.setdefault(name, set()).add(aggregate.id)
        levels = configuration.read(CONF).settings.levels
        known = SimpleNamespace(aggs_by_id=aggregates, host_aggregates_map=ids)
        topology = AggregateTopology(known, levels)

        mappings = objects.HostMappingList.get_all(admin)
        hosts = sorted(topology.host(mapping.host) for mapping in mappings)
        gaps = [
            f"Without exactly one {level}: {some(names)}."
            for level in levels
            if level != HOST
            and (names := [host.name for host in hosts if not host.is_labelled(level)])
        ]
        if gaps:
            advice = "They take no server that has a hard rule at that level."
            return Result(Code.WARNING, " ".join([*gaps, advice]))
        return Result(Code.SUCCESS, f"All {len(hosts)} hosts are labelled.")

    def _networks(self) -> Result:
        client = NeutronClient(CONF.holistic.neutron_timeout)
        return networks.check(self._aggregates, client)

    def _schedulers(self) -> Result:
        # The shared queue too, for a scheduler that is missing from the service list.
        answers = {host: _is_holistic(host) for host in (*self._scheduler_hosts, None)}
        if stock := [host for host, answer in answers.items() if answer is False]:
            where = some([host for host in stock if host]) or "an unlisted host"
            return Result(
                Code.FAILURE,
                f"A stock scheduler on {where} takes requests and ignores their rules. "
                "Stop it, or run the holistic driver there.",
            )
        if answers.pop(None) is None:
            return Result(Code.FAILURE, "No scheduler answers.")
        if silent := [host for host, answer in answers.items() if host and not answer]:
            return Result(Code.WARNING, f"No answer from {some(silent)}.")
        return Result(Code.SUCCESS, f"All holistic: {some(self._scheduler_hosts)}.")

    def _mode(self) -> Result:
        hosts, configured = self._scheduler_hosts, configuration.read(CONF).mode
        in_shadow = [h for h in hosts if fleet.is_in_shadow_mode(h, _PROBE_SECONDS)]
        if in_shadow:
            return Result(
                Code.WARNING,
                f"Shadow mode on {some(in_shadow)} ({len(in_shadow)} of {len(hosts)} "
                "schedulers): Nova places servers there, and rules are only reported "
                f"on. This nova.conf has mode = {configured}.",
            )
        if configured is SchedulerMode.SHADOW:
            return Result(
                Code.WARNING,
                "This nova.conf has mode = shadow, but no running scheduler is in that "
                "mode. Send SIGHUP to this node's scheduler, or start it.",
            )
        return Result(Code.SUCCESS, "No scheduler is in shadow mode.")

    @functools.cached_property
    def _aggregates(self) -> list[Any]:
        return list(objects.AggregateList.get_all(context.get_admin_context()))

    @functools.cached_property
    def _scheduler_hosts(self) -> list[str]:
        return fleet.scheduler_hosts()


def _guarded(check: Callable[[], Result]) -> Result:
    """One check that cannot run must not hide the others."""
    try:
        return check()
    except (ConfigurationError, cfg.Error, ValueError) as error:
        return Result(Code.FAILURE, str(error))
    except Exception as error:
        return Result(Code.FAILURE, f"Cannot check: {error!r}")


def _first_line(error: Exception) -> str:
    """SQLAlchemy adds the statement and a link."""
    return str(error).partition("\n")[0]


def _file_problem(path: str) -> str | None:
    # Nothing is created, since this may not be running as the scheduler's user.
    nearest = next(each for each in (Path(path), *Path(path).parents) if each.exists())
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        return None
    return f"Cannot write locks in {nearest}."


def _service_problem() -> str | None:
    try:
        coordinator = connect(CONF.coordination.backend_url)
        try:
            with coordinator.get_lock(b"nova-holistic-status")(_PROBE_SECONDS):
                return None
        finally:
            coordinator.stop()
    except Exception as error:
        return f"Cannot take a lock: {error!r}."


def _is_holistic(host: str | None) -> bool | None:
    """Whether every worker on a host runs our driver; None if none answers.

    With no host, this asks the shared queue.
    """
    client = fleet.client(host, _PROBE_SECONDS)
    try:
        for _ in range(_PROBES):
            client.call(context.get_admin_context(), "identify")
    except (messaging.RemoteError, messaging.RPCDispatcherError):
        return False
    except messaging.MessagingTimeout:
        return None
    return True
