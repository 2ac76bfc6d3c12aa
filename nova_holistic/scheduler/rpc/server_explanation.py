"""Why a server is where it is, and why its boot or its latest move failed."""

from http import HTTPStatus
from typing import Any

from nova import exception, objects
from nova.api.openstack import common
from nova.compute import vm_states
from oslo_log import log as logging

from nova_holistic.access import PolicyEnforcer
from nova_holistic.decision.request import Operation
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.rpc import dry_run, move_failures, server_locations, specs
from nova_holistic.scheduler.rpc.move_failures import FailedMove
from nova_holistic.scheduler.rpc.server_rules import ServerRules
from nova_holistic.scheduler.worker import Worker
from nova_holistic.wire import RequestError

LOG = logging.getLogger(__name__)

_NOT_TRIED: dict[str, Any] = {
    "tried": None,
    "fits": None,
    "reason": None,
    "conflict": [],
    "suggestions": [],
}
_DOWN_CELL = "The server cannot be read now. Try again later."
_NO_FLAVOR = "The resize cannot be tried again, since its flavor is not on record."
_NO_REQUEST = "A move cannot be tried, since its ports or devices cannot be read."


class ServerExplanation:
    """Only an operator, or the owner of a request that failed, gets a dry run.

    Any other would let a tenant watch the cloud's free room.
    """

    def __init__(
        self, worker: Worker, access: PolicyEnforcer, context: Any, for_operator: bool
    ) -> None:
        self._worker, self._access, self._context = worker, access, context
        self._for_operator = for_operator

    def of(self, server: str) -> dict[str, Any]:
        joined = ["fault", "info_cache"]
        cells = server_locations.by_cell(self._worker, self._context, [server], joined)
        # A server has no cell until its boot has been through the scheduler.
        cell, _, found = next(cells, (None, None, []))
        if cell and found == []:
            raise _gone()
        instance = found[0] if found else None
        answer = self._rules(server, instance and instance.host) | _NOT_TRIED
        answer |= {"status": "BUILD", "failure": None}
        if not cell:
            return answer
        locator = self._worker.locator(self._context)
        failures = instance and locator.read(cell, move_failures.latest, server)
        if not instance or failures is None:
            return answer | {"status": "UNKNOWN", "reason": _DOWN_CELL}
        status = common.status_from_state(instance.vm_state, instance.task_state)
        answer |= {"status": status, "host": instance.host}
        own_failure = None
        for failure in failures:
            # Nova shows an owner that an admin's move has failed, but not why.
            if self._for_operator or failure.was_asked_by(self._context):
                own_failure = failure
            if own_failure or failure.is_in_actions:
                answer["failure"] = failure.as_answer(with_cause=bool(own_failure))
        return answer | self._dry_run(instance, own_failure)

    def _rules(self, server: str, host: str | None) -> dict[str, Any]:
        worker, context = self._worker, self._context
        try:
            spec = objects.RequestSpec.get_by_instance_uuid(context.elevated(), server)
        except exception.RequestSpecNotFound:
            raise _gone() from None
        request = NovaRequest.of(
            context, spec, [server], worker.settings, Operation.MOVE, source=host
        )
        rules = ServerRules(worker, request, self._for_operator)
        verdicts = [each.as_answer() for each in rules.verdicts()]
        return {"partition": rules.partition, "rules": verdicts}

    def _dry_run(self, instance: Any, failure: FailedMove | None) -> dict[str, Any]:
        worker, context = self._worker, self._context
        is_in_error = instance.vm_state == vm_states.ERROR
        has_failed = bool(is_in_error or failure)
        is_resize = bool(failure and failure.is_resize)
        is_busy = instance.task_state or instance.vm_state in (
            vm_states.BUILDING,
            vm_states.RESIZED,
        )
        if not is_in_error and (is_busy or not (failure or self._for_operator)):
            return {}
        if is_in_error and not instance.launched_at:
            tried, request = "boot", specs.of_failed_boot(worker, context, instance)
        else:
            flavor = _new_flavor(context, failure) if failure and is_resize else None
            if is_resize and not (flavor or is_in_error):
                return {"reason": _NO_FLAVOR}
            tried = "resize" if flavor else "move" if instance.host else "unshelve"
            try:
                request = specs.of_move(worker, context, instance, flavor=flavor)
            except Exception:
                # Neutron may be down, and Cyborg wants the token that the API keeps.
                LOG.exception("Cannot make the request for a move of %s", instance.uuid)
                return {"reason": _NO_REQUEST}
        found = dry_run.run(worker, self._access, request, explain=True)
        if not request.is_boot:
            found.setdefault("destinations", {"count": 0, "hosts": []})
            found["destinations"]["reason"] = found["reason"]
        # It is no finding that a sound server has nowhere else to go.
        verdict = {} if has_failed else {"fits": None, "reason": None}
        return found | verdict | {"tried": tried}


def _new_flavor(context: Any, failure: FailedMove) -> Any:
    """The migration has only its id, and Nova forgets a deleted flavor."""
    if not failure.migration:
        return None
    try:
        wanted = failure.migration.new_instance_type_id
        return objects.Flavor.get_by_id(context.elevated(), wanted)
    except exception.FlavorNotFound:
        return None


def _gone() -> RequestError:
    return RequestError(HTTPStatus.NOT_FOUND, "There is no such server.")
