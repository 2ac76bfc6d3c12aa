"""One method for each ``operationId`` in openapi.yaml that needs a token."""

from functools import cached_property
from http import HTTPStatus
from typing import Any

from nova_holistic.access import PolicyEnforcer
from nova_holistic.api import views
from nova_holistic.api.patterns.cloud import UserCloud
from nova_holistic.api.policy import SEE_HARDWARE
from nova_holistic.api.scheduler import SchedulerClient
from nova_holistic.api.views import Answer, OpaqueIds
from nova_holistic.live.service import CloudError
from nova_holistic.wire import RequestError

#: The default number of entries in a page.
_PAGE = 1000


class Operations:
    """Serves one request."""

    def __init__(
        self,
        cloud: UserCloud,
        context: Any,
        scheduler: SchedulerClient,
        access: PolicyEnforcer,
        opaque_ids: OpaqueIds,
    ) -> None:
        self._cloud = cloud
        self._context = context
        self._scheduler = scheduler
        self._access = access
        self._opaque_ids = opaque_ids
        # With this, Nova finds other projects' groups and private flavors.
        context.is_admin = self._sees_hardware

    def show_server_locality(self, server: str) -> Answer:
        project = self._owner("show_locality", server=server)
        found = self._ask("locate_server", server=server)
        return {
            **self._server_locality(project, found),
            "opaque": not self._sees_hardware,
        }

    def show_group_locality(self, group: str) -> Answer:
        project = self._owner("show_locality", group=group)
        found = self._ask("locate_group", group=group)
        if not self._sees_hardware:
            found = views.of_project(project, found)
        members = [self._server_locality(project, each) for each in found]
        return {"group": group, "members": members, "opaque": not self._sees_hardware}

    def show_group_rules(self, group: str) -> Answer:
        self._owner("show_rules", group=group)
        return self._group_rules("judge_group", group)

    def set_group_rules(self, group: str, body: Answer) -> Answer:
        self._require_to_change(group, "set_rules")
        # Terraform and YAML give a number as a number.
        rules = {
            key: value if isinstance(value, str | list) else str(int(value))
            for key, value in body["rules"].items()
        }
        return self._group_rules("set_rules", group, rules=rules)

    def unset_group_rules(self, group: str, query: Answer) -> Answer:
        self._require_to_change(group, "unset_rules")
        return self._group_rules("unset_rules", group, keys=query.get("key", []))

    def explain_server(self, server: str) -> Answer:
        self._owner("explain_server", server=server)
        sees_hardware = self._sees_hardware
        found = self._ask("explain_server", server=server, for_operator=sees_hardware)
        return views.server_explanation(found, sees_hardware)

    def dry_run(self, body: Answer) -> Answer:
        return self._dry_run("dry_run", body)

    def explain(self, body: Answer) -> Answer:
        return self._dry_run("explain", body)

    def dry_run_move(self, server: str, body: Answer) -> Answer:
        self._require("dry_run_move", "see_hardware")
        self._owner("dry_run_move", server=server)
        after = [each.lower() for each in body["after"]]
        found = self._ask("dry_run_move", server=server, host=body["host"], after=after)
        return dict(found)

    def list_eligible_hosts(self, body: Answer) -> Answer:
        self._require("list_eligible_hosts", "see_hardware")
        servers = list(dict.fromkeys(each.lower() for each in body["servers"]))
        question = {**body, "servers": servers, "limit": int(body["limit"])}
        return dict(self._ask("eligible_hosts", **question))

    def list_hypervisors(self, query: Answer) -> Answer:
        return self._list_all("hypervisors", query)

    def list_servers(self, query: Answer) -> Answer:
        return self._list_all("servers", query)

    def list_groups(self, query: Answer) -> Answer:
        return self._list_all("groups", query)

    def vendordata(self, body: Answer) -> Answer:
        """Ids are always opaque: Nova asks as a service, but the guest reads them."""
        self._require("vendordata")
        server = body["instance-id"].lower()
        project = self._owner("vendordata", server=server)
        found = views.of_project(project, self._ask("locate_neighbours", server=server))
        members = [self._opaque_ids.server_locality(project, each) for each in found]
        own = next((each for each in members if each["server"] == server), {})
        place = {k: v for k, v in own.items() if k in ("locality", "partition")}
        return {"server": server, "locality": None, **place, "members": members}

    def show_settings(self) -> Answer:
        self._require("show_settings")
        return dict(self._ask("settings"))

    @cached_property
    def _sees_hardware(self) -> bool:
        return self._access.allows(
            SEE_HARDWARE, self._context, self._context.project_id
        )

    def _list_all(self, what: str, query: Answer) -> Answer:
        self._require("list_all", "see_hardware")
        (marker,), (limit,) = query.get("marker", [None]), query.get("limit", [_PAGE])
        return dict(self._ask("list_all", what=what, marker=marker, limit=int(limit)))

    def _dry_run(self, rule: str, body: Answer) -> Answer:
        self._require(rule)
        own = self._context.project_id
        for what, mine in (("project", own), ("user", self._context.user_id)):
            if body.get(f"{what}_id", mine) != mine and not self._sees_hardware:
                raise RequestError(
                    HTTPStatus.FORBIDDEN, f"You may ask only for your own {what}."
                )
        if not (own or "project_id" in body):
            raise RequestError(
                HTTPStatus.BAD_REQUEST, "Your token has no project; give project_id."
            )
        for network in sorted({each.lower() for each in body.get("networks", ())}):
            self._require_network(network)
        found = self._ask("rehearse", request=body, explain=rule == "explain")
        return views.outcome(found, self._sees_hardware)

    def _require_network(self, network: str) -> None:
        """The scheduler sees every network, and takes an unknown one to be plain."""
        try:
            found = self._cloud.network.find(f"/v2.0/networks/{network}?fields=id")
        except CloudError as error:
            status = HTTPStatus.SERVICE_UNAVAILABLE
            raise RequestError(status, "Neutron does not answer.") from error
        if not found:
            raise RequestError(
                HTTPStatus.BAD_REQUEST, f"There is no network {network}."
            )

    def _group_rules(self, method: str, group: str, **change: Any) -> Answer:
        found = self._ask(method, group=group, **change)
        return {"group": group, **views.group_rules(found, self._sees_hardware)}

    def _require_to_change(self, group: str, rule: str) -> None:
        """Only a caller who may read the group learns that it exists."""
        project = self._ask("group_owner", group=group)
        if project and self._allows(rule, project):
            return
        if project and self._allows("show_rules", project):
            raise _forbidden(rule)
        raise _not_found("group")

    def _server_locality(self, project: str, found: Answer) -> Answer:
        if self._sees_hardware:
            return views.server_locality(found)
        return self._opaque_ids.server_locality(project, found)

    def _require(self, *rules: str) -> None:
        for rule in rules:
            if not self._allows(rule, self._context.project_id):
                raise _forbidden(rule)

    def _allows(self, rule: str, project: str | None) -> bool:
        return self._access.allows(f"holistic:{rule}", self._context, project)

    def _owner(self, rule: str, **subject: str) -> str:
        """Returns the owning project. Another project's object gets a 404 too."""
        (kind,) = subject
        project: str | None = self._ask(f"{kind}_owner", **subject)
        if not (project and self._allows(rule, project)):
            raise _not_found(kind)
        return project

    def _ask(self, method: str, **question: Any) -> Any:
        return self._scheduler.ask(self._context, method, **question)


def _forbidden(rule: str) -> RequestError:
    return RequestError(HTTPStatus.FORBIDDEN, f"Policy does not allow holistic:{rule}.")


def _not_found(kind: str) -> RequestError:
    return RequestError(HTTPStatus.NOT_FOUND, f"There is no such {kind}.")
