"""Carry out one step through the compute API, and see how it ends."""

from collections.abc import Callable, Sequence
from typing import Any

from keystoneauth1.exceptions import HttpError

from nova_holistic.sandbox.client import HOST, Client
from nova_holistic.sandbox.furnish import FLAVORS
from nova_holistic.sandbox.soak import facts, observer
from nova_holistic.sandbox.soak.facts import Outcome, Snapshot
from nova_holistic.sandbox.soak.watcher import Watcher
from nova_holistic.sandbox.soak.workload import TENANTS, Step

State = dict[str, Any]

TIMEOUT = 240
LOOKS_FOR_FAULT = 5

ACTIONS = {
    facts.COLD: {"migrate": None},
    facts.LIVE: {"os-migrateLive": {"host": None, "block_migration": "auto"}},
    facts.EVACUATE: {"evacuate": {}},
}


class Failed(Exception):
    """An operation did not do what was asked."""


class Operator:
    """``groups`` holds the id of each tenant's group, or None."""

    def __init__(
        self,
        admin: Client,
        user: Client,
        watcher: Watcher,
        groups: Sequence[str | None],
    ) -> None:
        self._admin = admin
        self._user = user
        self._watcher = watcher
        self._groups = groups

    def perform(self, step: Step, before: Snapshot) -> Outcome:
        server, failure, visited = step.server, None, None
        try:
            if step.kind == facts.BOOT:
                server = self._ask_for_boot(step)
                self._wait(server, lambda state: state["status"] == "ACTIVE")
            elif step.kind == facts.DELETE:
                self._user.compute.delete(f"/servers/{server}")
                self._wait(server, lambda state: state["status"] == "DELETED")
            else:
                visited = self._move(step, before.servers[server].host)
        except (Failed, HttpError) as error:
            failure = str(error)
        group = self._groups[step.tenant]
        return Outcome(step.kind, server, group, _size(step, before), failure, visited)

    def _ask_for_boot(self, step: Step) -> str:
        group = TENANTS[step.tenant].group
        hints = {"group": self._groups[step.tenant], **group.hints} if group else {}
        return self._user.boot(flavor=step.flavor, hints=hints, name="soak")[0]

    def _move(self, step: Step, source: str | None) -> str | None:
        """Return the destination if the server came back from it."""
        server = step.server
        request = self._act(server, ACTIONS[step.kind])
        status = "VERIFY_RESIZE" if step.kind == facts.COLD else "ACTIVE"
        moved = self._wait(
            server, lambda s: s["status"] == status and s[HOST] != source, request
        )
        if step.kind == facts.COLD:
            ending = "revertResize" if step.reverts else "confirmResize"
            request = self._act(server, {ending: None})
            self._wait(server, lambda state: state["status"] == "ACTIVE", request)
        return moved[HOST] if step.reverts else None

    def _act(self, server: str, action: object) -> str:
        """Return the id of the request."""
        return self._admin.compute.post(
            f"/servers/{server}/action", json=action, microversion=observer.MICROVERSION
        ).headers["x-openstack-request-id"]

    def _wait(
        self, server: str, is_done: Callable[[State], bool], request: str | None = None
    ) -> State:
        errors = 0
        for _ in self._watcher.moments(server, TIMEOUT):
            state = self._show(server)
            if not state.get("OS-EXT-STS:task_state") and is_done(state):
                return state
            # Only its action shows that a move failed: the server may look as it
            # did, and an evacuation that gets no answer keeps its task for ever.
            if request:
                self._check_action(server, request)
            # Nova records a fault just after it sets the ERROR status, or never.
            errors += state["status"] == "ERROR"
            if errors > (0 if "fault" in state else LOOKS_FOR_FAULT):
                raise Failed(state.get("fault", {}).get("message", "ERROR"))
        raise Failed(f"not finished after {TIMEOUT} s")

    def _show(self, server: str) -> State:
        answer = self._admin.compute.get(
            f"/servers/{server}", microversion=observer.MICROVERSION, raise_exc=False
        )
        if answer.status_code == 404:
            return {"status": "DELETED"}
        state: State = answer.json()["server"]
        return state

    def _check_action(self, server: str, request: str) -> None:
        path = f"/servers/{server}/os-instance-actions/{request}"
        for event in self._admin.compute.get(path).json()["instanceAction"]["events"]:
            if event["result"] == "Error":
                raise Failed(event.get("details") or event["event"])


def _size(step: Step, before: Snapshot) -> facts.Resources:
    if step.kind != facts.BOOT:
        return before.servers[step.server].size
    vcpus, ram, disk = FLAVORS[step.flavor]
    return observer.size({"vcpus": vcpus, "ram": ram, "disk": disk})
