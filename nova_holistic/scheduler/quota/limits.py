"""A project's limits and usage, from Nova's own quota code.

Resources have the names that Nova's quota driver gives them: ``cores`` under legacy
quotas, for example, and ``class:VCPU`` under unified limits.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

from nova import objects, quota
from nova.limit import local
from nova.limit import placement as unified
from nova.limit import utils as limit_utils
from nova.scheduler import utils
from oslo_config import cfg
from oslo_limit import exception

from nova_holistic.scheduler.compat import nova_internals

GROUPS, MEMBERS = local.SERVER_GROUPS, local.SERVER_GROUP_MEMBERS

#: What something takes of a quota, by resource.
Charge = Counter[str]

_CLASS = "class:"
_TITLES = {
    "instances": "servers",
    "ram": "MB of memory",
    GROUPS: "server groups",
    MEMBERS: "servers in one group",
}


def title(resource: str) -> str:
    """The words that follow an amount of the resource, such as "MB of memory"."""
    name = unified.LEGACY_LIMITS.get(resource, resource)
    return _TITLES.get(name, name.replace(_CLASS, "of "))


def is_unified() -> bool:
    return bool(limit_utils.use_unified_limits())


def counts_claims() -> bool:
    """Whether Nova counts allocations in Placement, and not rows in its cells."""
    return is_unified() or bool(cfg.CONF.quota.count_usage_from_placement)


def one_server() -> Charge:
    return Counter({"servers" if is_unified() else "instances": 1})


def legacy_charge(size: Any) -> Charge:
    """``size`` is a flavor, or a server's row."""
    return Counter(instances=1, cores=size.vcpus, ram=size.memory_mb)


def charge(spec: Any) -> Charge:
    """What one server of a request takes of the quota."""
    if not is_unified():
        return legacy_charge(spec.flavor)
    request = utils.ResourceRequest.from_request_spec(spec)
    return one_server() + _classes(request.merged_resources())


def charge_of_hold(terms: Mapping[str, Any]) -> Charge:
    if not is_unified():
        return Counter(terms["charge"])
    allocations = terms["request"]["allocations"].values()
    return sum((_classes(each["resources"]) for each in allocations), one_server())


def _classes(amounts: Mapping[str, int]) -> Charge:
    return Counter({_CLASS + name: amount for name, amount in amounts.items()})


class Quota:
    """A project's quota or, under legacy quotas, that of one user within it."""

    def __init__(self, context: Any, project: str, user: str | None = None) -> None:
        self._context, self._project = context, project
        self.user = user

    def __str__(self) -> str:
        return "the user's quota" if self.user else "the project's quota"

    def covers(self, user: str | None) -> bool:
        return self.user in (None, user)

    def limits(self, resources: Collection[str]) -> dict[str, int]:
        """The limit on each of these resources that has one."""
        owner = (self._project, self.user) if self.user else (self._project,)
        engine = quota.QUOTAS
        read = engine.get_user_quotas if self.user else engine.get_project_quotas
        found = read(self._context, *owner, usages=False)
        return {r: found[r]["limit"] for r in resources if found[r]["limit"] >= 0}

    def usage(self, resources: Collection[str]) -> Charge:
        used = Counter[str]()
        for resource in resources:
            # One call counts servers, cores and memory together.
            if resource not in used:
                counts = quota.QUOTAS.count_as_dict(
                    self._context, resource, self._project, user_id=self.user
                )
                used.update(counts["user" if self.user else "project"])
        return used


class _UnifiedQuota(Quota):
    @cached_property
    def _enforcer(self) -> Any:
        return nova_internals.limits_enforcer(self._context, self._project)

    def limits(self, resources: Collection[str]) -> dict[str, int]:
        # Nova lets no project have limits of its own on groups.
        common = [each for each in resources if each in local.DB_LIMITS]
        own = [each for each in resources if each not in common]
        found = [
            *self._enforcer.get_registered_limits(common),
            *self._enforcer.get_project_limits(self._project, own),
        ]
        return {name: most for name, most in found if self._is_enforced(name, most)}

    def usage(self, resources: Collection[str]) -> Charge:
        used = super().usage([each for each in resources if each == GROUPS])
        if others := [each for each in resources if each != GROUPS]:
            found = self._enforcer.calculate_usage(self._project, others)
            used.update({name: each.usage for name, each in found.items()})
        return used

    def _is_enforced(self, resource: str, limit: int) -> bool:
        """An unregistered limit reads as 0. Nova's options say whether it applies."""
        over = exception.OverLimitInfo(resource, limit, limit, 1)
        error = exception.ProjectOverLimit(self._project, [over])
        return bool(limit_utils.should_enforce(error))


def quotas(context: Any, project: str, user: str | None) -> list[Quota]:
    """The quotas that Nova checks for a request by this user."""
    context = context.elevated()
    if is_unified():
        return [_UnifiedQuota(context, project)]
    found = [Quota(context, project)]
    if user:
        own = objects.Quotas.get_all_by_project_and_user(context, project, user)
        if own.keys() & quota.QUOTAS.resources:
            found.append(Quota(context, project, user))
    return found
