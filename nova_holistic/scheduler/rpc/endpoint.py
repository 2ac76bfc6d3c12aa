"""The RPC endpoint that nova-holistic-api calls.

The API decides who may call it, and which parts of an answer they see.
"""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from http import HTTPStatus
from typing import Any

import oslo_messaging as messaging
from nova import exception, objects
from oslo_config import cfg
from oslo_log import log as logging

from nova_holistic import wire
from nova_holistic.access import PolicyEnforcer
from nova_holistic.decision.ports import StoreUnavailable
from nova_holistic.model import option_parsing
from nova_holistic.model.hints import RawHints
from nova_holistic.model.scheduler_mode import SchedulerMode
from nova_holistic.model.text import without_secrets
from nova_holistic.scheduler import fleet
from nova_holistic.scheduler.compat import database
from nova_holistic.scheduler.concurrency import SharedReads
from nova_holistic.scheduler.eligibility.answers import EligibilityQuestion
from nova_holistic.scheduler.patterns import totals
from nova_holistic.scheduler.placement.client import OUTAGES
from nova_holistic.scheduler.rpc import (
    dry_run,
    groups,
    move_dry_run,
    server_locations,
    specs,
    stored_groups,
)
from nova_holistic.scheduler.rpc.group_updates import GroupUpdate
from nova_holistic.scheduler.rpc.listings import Listings
from nova_holistic.scheduler.rpc.server_explanation import ServerExplanation
from nova_holistic.scheduler.rpc.throttle import SolveThrottle
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store import addresses
from nova_holistic.store.database import ERRORS
from nova_holistic.wire import RequestError

LOG = logging.getLogger(__name__)

_NO_FLEET = (
    "The schedulers cannot be listed, because a cell is down: the one that has their "
    "service records. Try again later."
)
_OUTAGE = (
    "The scheduler cannot use {} now. Try again later. If you asked for a change, it "
    "may or may not have been stored."
)


def rpc_method(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps the reply, since oslo.messaging would log a RequestError as a failure."""

    @functools.wraps(method)
    def answer(self: object, context: Any, **question: Any) -> dict[str, Any]:
        LOG.info("Answering the API's %s", method.__name__)
        try:
            return {"answer": method(self, context, **question)}
        except RequestError as error:
            return {"objection": [int(error.status), str(error)]}
        except exception.InstanceGroupNotFound:
            # It was deleted after the API had looked up its owner.
            return {"objection": [int(HTTPStatus.NOT_FOUND), groups.NO_SUCH_GROUP]}
        except (StoreUnavailable, *ERRORS, *OUTAGES) as error:
            LOG.error("Cannot answer %s: %r", method.__name__, error)
            what = "another service" if isinstance(error, OUTAGES) else "its database"
            detail = _OUTAGE.format(what)
            return {"objection": [int(HTTPStatus.SERVICE_UNAVAILABLE), detail]}

    return answer


def throttled(method: Callable[..., Any]) -> Callable[..., Any]:
    """Runs a slow method under the endpoint's SolveThrottle, which is ``_throttle``."""

    @functools.wraps(method)
    def solve(self: Any, context: Any, **question: Any) -> Any:
        return self._throttle.run(context, lambda: method(self, context, **question))

    return solve


class ApiEndpoint:
    """Every public method is callable over RPC."""

    target = messaging.Target(namespace=wire.NAMESPACE, version=wire.RPC_VERSION)

    def __init__(
        self,
        worker: Callable[[], Worker],
        access: PolicyEnforcer,
        throttle: SolveThrottle,
    ) -> None:
        self._worker = worker
        self._access = access
        self._throttle = throttle
        self._group_reads = SharedReads(at_once=2)

    @rpc_method
    def settings(self, context: Any) -> dict[str, Any]:
        worker = self._worker()
        configuration, usage = worker.configuration, worker.configuration.usage
        cells = worker.host_manager.cells
        disabled = [uuid for uuid, cell in cells.items() if cell.disabled]
        do_cells_matter = len(cells) > 1 or disabled
        options = option_parsing.as_options(configuration.settings)
        filters = [type(each).__name__ for each in worker.host_manager.enabled_filters]
        try:
            in_shadow = fleet.shadow_hosts(configuration.mode)
        except ERRORS as error:
            LOG.error("Cannot list the schedulers: %r", error)
            raise RequestError(HTTPStatus.SERVICE_UNAVAILABLE, _NO_FLEET) from None
        return {
            "mode": (SchedulerMode.SHADOW if in_shadow else SchedulerMode.ACTIVE).value,
            "shadow_schedulers": in_shadow,
            "scheduler": options | {"enabled_filters": filters},
            "levels": options["topology_levels"],
            "default_rules": options["default_rules"],
            "cross_az_attach": options["cross_az_attach"],
            "skip_hypervisor_version_check_on_lm": (
                cfg.CONF.workarounds.skip_hypervisor_version_check_on_lm
            ),
            "report_interval": cfg.CONF.report_interval,
            "policies": [
                {"file": source.path.name, "text": source.text}
                for source in worker.policy_store.sources
            ],
            "usage": usage._replace(
                url=usage.url and without_secrets(usage.url)
            )._asdict(),
            "cells": database.hosts_by_cell(context) if do_cells_matter else {},
            "disabled_cells": disabled,
            "stored_groups": stored_groups.for_snapshot(worker, context),
            "held_addresses": addresses.held(worker.store),
            **totals.for_audit(worker),
        }

    @rpc_method
    def server_owner(self, context: Any, server: str) -> str | None:
        with contextlib.suppress(exception.InstanceMappingNotFound):
            mapping = objects.InstanceMapping.get_by_instance_uuid(
                context.elevated(), server
            )
            return None if mapping.queued_for_delete else str(mapping.project_id)
        return None

    @rpc_method
    def group_owner(self, context: Any, group: str) -> str | None:
        with contextlib.suppress(RequestError):
            return str(groups.read(context.elevated(), group).project_id)
        return None

    @rpc_method
    def locate_server(self, context: Any, server: str) -> dict[str, Any]:
        worker, group = self._worker(), server_locations.group_of(context, server)
        parts = stored_groups.for_locality(worker, context, group, [server])
        if found := server_locations.localities(worker, context, [server], parts):
            return found[0]
        partition = {} if parts is None else {"partition": parts.get(server)}
        return {"server": server, "locality": None, **partition}

    @rpc_method
    def locate_group(self, context: Any, group: str) -> list[dict[str, Any]]:
        worker, members = self._worker(), groups.read(context.elevated(), group).members
        parts = stored_groups.for_locality(worker, context, group, members)
        return server_locations.localities(worker, context, members, parts)

    @rpc_method
    def locate_neighbours(self, context: Any, server: str) -> list[dict[str, Any]]:
        """The server and the rest of its group, with their addresses."""
        elevated, worker = context.elevated(), self._worker()
        if not (group := server_locations.group_of(context, server)):
            return server_locations.localities(
                worker, context, [server], {}, with_addresses=True
            )

        def read() -> list[dict[str, Any]]:
            members = groups.read(elevated, group).members
            parts = stored_groups.for_guests(worker, context, group, members)
            return server_locations.localities(
                worker, context, members, parts, with_addresses=True
            )

        # A cluster's guests all ask at once.
        return self._group_reads.read(group, read)

    @rpc_method
    def judge_group(self, context: Any, group: str) -> dict[str, Any]:
        return groups.report(self._worker(), context, group)

    @rpc_method
    def set_rules(self, context: Any, group: str, rules: RawHints) -> dict[str, Any]:
        worker = self._worker()
        GroupUpdate(worker, self._access, context, group).set(rules)
        return groups.report(worker, context, group)

    @rpc_method
    def unset_rules(
        self, context: Any, group: str, keys: Sequence[str]
    ) -> dict[str, Any]:
        worker = self._worker()
        GroupUpdate(worker, self._access, context, group).unset(keys)
        return groups.report(worker, context, group)

    @rpc_method
    @throttled
    def rehearse(self, context: Any, request: Mapping[str, Any], explain: bool) -> Any:
        worker = self._worker()
        asked = specs.hypothetical(worker, context, request)
        if "networks" not in request:
            # Admission then finds the project's only network, as it does for a boot.
            asked.nics = None
        return dry_run.run(worker, self._access, asked, explain)

    @rpc_method
    @throttled
    def explain_server(self, context: Any, server: str, for_operator: bool) -> Any:
        worker = self._worker()
        return ServerExplanation(worker, self._access, context, for_operator).of(server)

    @rpc_method
    @throttled
    def dry_run_move(
        self, context: Any, server: str, host: str, after: Sequence[str]
    ) -> Any:
        worker = self._worker()
        return move_dry_run.run(worker, self._access, context, server, host, after)

    @rpc_method
    @throttled
    def eligible_hosts(self, context: Any, segments: bool = True, **rest: Any) -> Any:
        return EligibilityQuestion(self._worker(), context, segments).answer(**rest)

    @rpc_method
    @throttled
    def list_all(self, context: Any, what: str, marker: str | None, limit: int) -> Any:
        return Listings(self._worker(), context).page(what, marker, limit)
