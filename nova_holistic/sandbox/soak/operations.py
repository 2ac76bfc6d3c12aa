"""Carry out one step through the APIs, and see how it ends."""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from concurrent.futures import Future
from typing import Any

from keystoneauth1.exceptions import HttpError, HttpServerError

from nova_holistic.sandbox import properties
from nova_holistic.sandbox.client import HOST, Client
from nova_holistic.sandbox.initial_resources import FLAVORS
from nova_holistic.sandbox.soak import facts, observer
from nova_holistic.sandbox.soak.facts import Observation, OperationResult, RelationHint
from nova_holistic.sandbox.soak.poller import DatabasePoller
from nova_holistic.sandbox.soak.projects import Project
from nova_holistic.sandbox.soak.workload import NEW, TENANTS, SoakOperation

ServerBody = dict[str, Any]

TIMEOUT = 240
LOOKS_FOR_FAULT = 5

ACTIONS = {
    facts.COLD: {"migrate": None},
    facts.LIVE: {"os-migrateLive": {"host": None, "block_migration": "auto"}},
    facts.EVACUATE: {"evacuate": {}},
}

# What a host records when it starts a build, or prepares for a resize.
ATTEMPTS = ("compute__do_build_and_run_instance", "compute_prep_resize")


class OperationFailed(Exception):
    """An operation did not do what was asked."""


class OperationRunner:
    """Performs operations. ``projects`` has one project for each tenant."""

    def __init__(
        self, admin: Client, poller: DatabasePoller, projects: Sequence[Project]
    ) -> None:
        self._admin = admin
        self._poller = poller
        self._projects = projects
        self._relations: dict[str, RelationHint] = {}
        # By tenant, the id of the server that a NEW target stands for.
        self._new: list[Future[str]] = []

    def begin_round(self) -> None:
        self._new = [Future() for _ in self._projects]

    def perform(
        self, step: SoakOperation, before: Observation
    ) -> list[OperationResult]:
        """Return a result for each server, or the one result of a change of rules."""
        time.sleep(step.delay)
        project, is_change = (
            self._projects[step.tenant],
            step.kind in facts.RULE_CHANGES,
        )
        result = OperationResult(
            step.kind,
            step.server,
            project.group,
            {} if is_change else _size(step, before),
            partition=step.partition,
            began=time.monotonic(),
        )
        if is_change:
            results = [self._change_rules(step, result)]
        elif step.kind == facts.BOOT:
            results = self._boot(step, result, before)
        else:
            results = [self._finish(step, result, before)]
        return [dataclasses.replace(each, ended=time.monotonic()) for each in results]

    def named_by(self, servers: Container[str]) -> dict[str, tuple[RelationHint, ...]]:
        """Return the ``different_from`` of these servers, from the other end."""
        found: dict[str, tuple[RelationHint, ...]] = defaultdict(tuple)
        for server, relation in self._relations.items():
            if server in servers and not relation.is_same:
                found[relation.target] += (
                    dataclasses.replace(relation, target=server),
                )
        return dict(found)

    def _boot(
        self, step: SoakOperation, result: OperationResult, before: Observation
    ) -> list[OperationResult]:
        try:
            servers = self._ask_for_boot(step)
        except HttpError as error:
            return [dataclasses.replace(result, failure=str(error))] * step.count
        result = dataclasses.replace(result, siblings=servers if servers[1:] else ())
        return [
            self._finish(step, dataclasses.replace(result, server=server), before)
            for server in servers
        ]

    def _finish(
        self, step: SoakOperation, result: OperationResult, before: Observation
    ) -> OperationResult:
        server, failure, visited = result.server, None, None
        must_fail_first = step.failure is not None
        try:
            if step.kind == facts.BOOT:
                self._wait(server, lambda state: state["status"] == "ACTIVE")
            elif step.kind == facts.DELETE:
                self._projects[step.tenant].user.compute.delete(f"/servers/{server}")
                self._wait(server, lambda state: state["status"] == "DELETED")
            else:
                visited = self._move(step, before.servers[server].host)
        except OperationFailed as error:
            failure = str(error)
        except HttpError as error:
            # The API refused it, so the server's latest attempt is an older one.
            failure, must_fail_first = str(error), False
        return dataclasses.replace(
            result,
            failure=failure,
            visited=visited,
            tried=self._first_host(server) if must_fail_first else None,
            relation=self._relations.get(server),
        )

    def _change_rules(
        self, step: SoakOperation, result: OperationResult
    ) -> OperationResult:
        """A change that gets no answer counts as failed, but is made again.

        Otherwise the checker could not know which rules are in force.
        """
        group, project = TENANTS[step.tenant].group, self._projects[step.tenant]
        assert group
        names_domains = any(key.endswith(":in") for key in group.stored)
        api = (self._admin if names_domains else project.user).holistic
        path = f"/v1/groups/{project.group}/rules"
        deadline = time.monotonic() + TIMEOUT
        while True:
            try:
                if step.kind == facts.UNSET_RULES:
                    api.delete(path)
                    return result
                rules = api.patch(path, json={"rules": group.stored}).json()["rules"]
                holding = frozenset(each["rule"] for each in rules if each["holds"])
                return dataclasses.replace(result, holding=holding)
            except HttpServerError as error:
                if time.monotonic() > deadline:
                    raise
                result = dataclasses.replace(result, failure=str(error))
                time.sleep(1)

    def _ask_for_boot(self, step: SoakOperation) -> tuple[str, ...]:
        tenant, project = TENANTS[step.tenant], self._projects[step.tenant]
        hints = {"group": project.group, **tenant.group.hints} if tenant.group else {}
        if step.partition:
            hints["holistic:partition"] = step.partition
        relation = None
        if tenant.relation and (target := self._target(step)):
            relation = dataclasses.replace(tenant.relation, target=target)
            hints[relation.hint] = target
        servers = [""]
        try:
            metadata = _metadata(step, properties.FAIL_ON) if step.failure else {}
            servers = project.user.boot(
                step.count, step.flavor, hints, name="soak", metadata=metadata
            )
        finally:
            if tenant.relation and not step.target:
                self._new[step.tenant].set_result(servers[0])
        if relation:
            self._relations.update(dict.fromkeys(servers, relation))
        return tuple(servers)

    def _target(self, step: SoakOperation) -> str:
        if step.target != NEW:
            return step.target
        # Wait for the target to have a host. Before that, a refusal would be correct.
        if target := self._new[step.tenant].result():
            self._poller.await_host(target, TIMEOUT)
        return target

    def _move(self, step: SoakOperation, source: str | None) -> str | None:
        """Return the destination if the server came back from it."""
        server = step.server
        if step.kind in (facts.LIVE, facts.EVACUATE):
            request = self._act(server, ACTIONS[step.kind])
            self._wait(
                server, lambda s: s["status"] == "ACTIVE" and s[HOST] != source, request
            )
            return None
        metadata = {"metadata": _metadata(step, properties.FAIL_RESIZE_ON)}
        self._admin.compute.post(f"/servers/{server}/metadata", json=metadata)
        resize = {"resize": {"flavorRef": step.flavor}}
        request = self._act(server, ACTIONS.get(step.kind, resize))
        moved = self._wait(server, lambda s: s["status"] == "VERIFY_RESIZE", request)
        ending = "revertResize" if step.reverts else "confirmResize"
        request = self._act(server, {ending: None})
        self._wait(server, lambda state: state["status"] == "ACTIVE", request)
        return moved[HOST] if step.reverts else None

    def _first_host(self, server: str) -> str | None:
        """Return the first host that the latest build or resize reached, if any."""
        listed = self._admin.compute.get(f"/servers/{server}/os-instance-actions")
        # Nova lists the newest first, here and below.
        for action in listed.json()["instanceActions"]:
            if action["action"] in ("create", "migrate", "resize"):
                events = self._events(server, action["request_id"])
                hosts = [each["host"] for each in events if each["event"] in ATTEMPTS]
                return hosts[-1] if hosts else None
        return None

    def _act(self, server: str, action: object) -> str:
        """Return the id of the request."""
        return self._admin.compute.post(
            f"/servers/{server}/action", json=action, microversion=observer.MICROVERSION
        ).headers["x-openstack-request-id"]

    def _wait(
        self,
        server: str,
        is_done: Callable[[ServerBody], bool],
        request: str | None = None,
    ) -> ServerBody:
        errors = 0
        for _ in self._poller.moments(server, TIMEOUT):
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
                raise OperationFailed(state.get("fault", {}).get("message", "ERROR"))
        raise OperationFailed(f"not finished after {TIMEOUT} s")

    def _show(self, server: str) -> ServerBody:
        answer = self._admin.compute.get(
            f"/servers/{server}", microversion=observer.MICROVERSION, raise_exc=False
        )
        if answer.status_code == 404:
            return {"status": "DELETED"}
        state: ServerBody = answer.json()["server"]
        return state

    def _check_action(self, server: str, request: str) -> None:
        for event in self._events(server, request):
            if event["result"] == "Error":
                raise OperationFailed(event.get("details") or event["event"])

    def _events(self, server: str, request: str) -> Any:
        path = f"/servers/{server}/os-instance-actions/{request}"
        return self._admin.compute.get(path).json()["instanceAction"]["events"]


def _metadata(step: SoakOperation, key: str) -> dict[str, str]:
    if step.failure is None:
        return {key: ""}
    return {
        key: properties.FIRST,
        properties.FAIL_AFTER: f"{step.failure.fail_after:.1f}",
        properties.RESCHEDULE_AFTER: f"{step.failure.reschedule_after:.1f}",
    }


def _size(step: SoakOperation, before: Observation) -> facts.Resources:
    if not step.flavor:
        return before.servers[step.server].size
    vcpus, ram, disk = FLAVORS[step.flavor]
    return observer.size({"vcpus": vcpus, "ram": ram, "disk": disk})
