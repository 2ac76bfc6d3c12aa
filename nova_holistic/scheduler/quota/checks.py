"""The two rules of quota that Nova cannot apply by itself.

Holds and servers together stay within the quota. Each request is on record before it
is checked: a hold in our store, and a boot or a move in Nova's databases. It passes
only if it fits beside every other on record. So of two that race, at least one sees
the other, and no lock is needed. If they do not all fit, the later one is refused,
and the earlier one waits for that.

The scheduler does not answer for more servers than the quota could ever allow, since
the answer would tell a tenant how much hardware there is.
"""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from oslo_log import log as logging

from nova_holistic.decision.locations import ServerState
from nova_holistic.model import hints
from nova_holistic.model.rules import RuleSource, hint_name
from nova_holistic.patterns import tokens
from nova_holistic.scheduler.placement import client
from nova_holistic.scheduler.quota import limits, uncounted
from nova_holistic.scheduler.quota.limits import GROUPS, MEMBERS, Charge, Quota
from nova_holistic.scheduler.quota.uncounted import (
    Precedence,
    QuotaItem,
    UncountedUsage,
)
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store.database import Row

LOG = logging.getLogger(__name__)

#: The cause under which the metrics count a refusal.
CAUSES = ("quota",)

_CONTESTED = "Other requests of the project may take the rest of its quota. Try again."

#: A store that took n seconds to fail is not read again for this many times n seconds,
_BACKOFF_FACTOR = 6
#: and at most for this many seconds.
_MAX_BACKOFF = 60

#: A context in which to wait for other requests. It yields False if too many wait.
Waiting = Callable[[], contextlib.AbstractContextManager[bool]]


class QuotaExceeded(Exception):
    """A request exceeds the quota. The message is safe to show to a tenant."""


class _HoldReader:
    """Reads holds, and backs off from a broken store, which would slow every boot.

    This is safe: no hold can be made while it is broken, and Nova still limits servers.
    """

    def __init__(self) -> None:
        self._broken_until = 0.0

    def read(self, worker: Worker, project: str) -> Sequence[Row]:
        if (started := time.monotonic()) < self._broken_until:
            return ()
        try:
            return worker.records.holds_of_project(project)
        except Exception as error:
            # Not only the database's errors: its driver may be missing, for example.
            LOG.error("Not counting holds against the quota. The store: %r", error)
            now = time.monotonic()
            backoff = min(_BACKOFF_FACTOR * (now - started), _MAX_BACKOFF)
            self._broken_until = now + backoff
            return ()


_HOLDS = _HoldReader()


def check_request(
    worker: Worker,
    request: NovaRequest,
    waiting: Waiting = lambda: contextlib.nullcontext(False),
) -> None:
    """Check a real boot or move. It waits for others only inside ``waiting``."""
    spec = request.spec
    if request.is_boot and _size(request):
        _check_group_size(worker, request)
    holds = _HOLDS.read(worker, spec.project_id)
    if not holds or any(_is_covered_by(hold, request) for hold in holds):
        return
    reader = UncountedUsage(worker, request.context, spec.project_id)
    if request.is_boot:
        reader.specs = dict.fromkeys(request.servers, spec)
    # Nova's own check is enough for a resource of which nothing is held.
    held = {name for hold in holds for name in limits.charge_of_hold(hold.terms)}
    quotas = limits.quotas(request.context, spec.project_id, spec.user_id)
    _check_total(quotas, held, reader.read, set(request.servers), waiting)


def check_dry_run(worker: Worker, request: NovaRequest) -> None:
    """Check a boot's dry run or explanation. An admin may ask about any count."""
    if _size(request) or not request.context.is_admin:
        _check_group_size(worker, request)


def check_groups(context: Any, sizes: Collection[int]) -> None:
    """Check the server groups that a pattern would create."""
    wanted = {GROUPS: len(sizes), MEMBERS: max(sizes, default=0)}
    for quota in _quotas_of(context) if sizes else ():
        for name, most in quota.limits(wanted).items():
            left = most - (quota.usage([name])[name] if name == GROUPS else 0)
            if wanted[name] > left:
                raise QuotaExceeded(_shortage(quota, name, left, wanted[name]))


def check_new_members(worker: Worker, request: NovaRequest, wanted: int) -> None:
    """Check the servers that a pattern would add to the request's existing group."""
    listed = request.spec.instance_group.members or ()
    for quota in _quotas_of(request.context):
        for name, most in quota.limits([MEMBERS]).items():
            left = most - _total(_charges(worker, request, listed, quota))[name]
            if wanted > left:
                raise QuotaExceeded(_shortage(quota, name, left, wanted))


def check_pattern(
    worker: Worker, context: Any, wanted: Charge, recorded_as: str | None = None
) -> None:
    """Check a pattern's servers: before planning, and again once they are stored."""
    reader = UncountedUsage(worker, context, context.project_id)
    plan = QuotaItem("", context.user_id, (Precedence.PLAN, 0, ""), wanted, Counter())

    def read() -> dict[str, QuotaItem]:
        # Refused boots count here, since Nova will count them when Heat asks.
        items = {
            key: each for key, each in reader.read().items() if not each.is_refused
        }
        return items if recorded_as else items | {plan.owner: plan}

    # Only so many plans are made at once, so these waits need no cap of their own.
    quotas, owners = _quotas_of(context), {recorded_as or plan.owner}
    _check_total(quotas, wanted, read, owners, lambda: contextlib.nullcontext(True))


def check_ports(worker: Worker, context: Any, wanted: int, left: int | None) -> None:
    """Check a pattern's new ports against what is ``left`` of Neutron's quota.

    Only this limits the addresses that a project can hold.
    """
    if left is None or not wanted:
        return
    holds = worker.records.holds_of_project(context.project_id)
    # Holds of earlier releases lack the key.
    held = sum(hold.terms.get("ports", 0) for hold in holds)
    if wanted > left - held:
        raise QuotaExceeded(
            f"The project's quota leaves {max(0, left - held):,} ports, and this needs "
            f"{wanted:,}.{_held_by_patterns(held)}"
        )


def _size(request: NovaRequest) -> int:
    """A flavor's size means nothing to a server that has no group."""
    return (request.hints.size or 0) if request.group else 0


def _quotas_of(context: Any) -> list[Quota]:
    return limits.quotas(context, context.project_id, context.user_id)


def _is_covered_by(hold: Row, request: NovaRequest) -> bool:
    """Whether the server takes the place of this hold, and needs no more."""
    spec = request.spec
    return (
        request.is_boot
        and tokens.may_take(request.hints.hold, hold.token)
        and hold.server in (None, request.servers[0])
        and not (spec.force_hosts or spec.force_nodes)
        and limits.charge(spec) <= limits.charge_of_hold(hold.terms)
    )


def _check_total(
    quotas: Iterable[Quota],
    resources: Collection[str],
    read: Callable[[], Mapping[str, QuotaItem]],
    owners: Collection[str],
    waiting: Waiting,
) -> None:
    """Return once the items of these owners fit beside all the others."""
    limited = {quota: most for quota in quotas if (most := quota.limits(resources))}

    def fits_now() -> bool:
        before = read()
        mine = [item for item in before.values() if item.owner in owners]
        if not (wanted := _total(item.coming for item in mine)):
            return True
        usages = {quota: quota.usage(most) for quota, most in limited.items()}
        # Nova's count was made at some moment between the two readings.
        others = [each for each in _between(before, read()) if each.owner not in owners]
        order, counted = max(i.order for i in mine), _total(i.counted for i in mine)
        fits = True
        for quota, most in limited.items():
            used = usages[quota] - counted
            room = {name: most[name] - used[name] for name in most if wanted[name]}
            covered = [each for each in others if quota.covers(each.user)]
            _refuse_if_preceded(quota, room, wanted, order, covered)
            fits &= _fits_beside_all(room, wanted, covered)
        return fits

    if not limited or fits_now():
        return
    with waiting() as may_wait:
        if not (may_wait and any(fits_now() for _ in client.attempts())):
            raise QuotaExceeded(_CONTESTED)


class _ItemRange(NamedTuple):
    """An item as it may have been at any moment between two readings."""

    owner: str
    user: str | None
    order: tuple[Precedence, int, str]
    least_coming: Charge
    most_coming: Charge
    least_counted: Charge
    most_counted: Charge


def _between(
    before: Mapping[str, QuotaItem], after: Mapping[str, QuotaItem]
) -> Iterator[_ItemRange]:
    for key, item in {**before, **after}.items():
        absent = item._replace(coming=Counter(), counted=Counter())
        one, other = before.get(key, absent), after.get(key, absent)
        coming = one.coming & other.coming, one.coming | other.coming
        counted = one.counted & other.counted, one.counted | other.counted
        yield _ItemRange(item.owner, item.user, item.order, *coming, *counted)


def _fits_beside_all(
    room: Mapping[str, int], wanted: Charge, others: Collection[_ItemRange]
) -> bool:
    coming = wanted + _total(each.most_coming for each in others)
    counted = _total(each.least_counted for each in others)
    return all(coming[name] - counted[name] <= room[name] for name in room)


def _refuse_if_preceded(
    quota: Quota,
    room: Mapping[str, int],
    wanted: Charge,
    order: tuple[Precedence, int, str],
    others: Collection[_ItemRange],
) -> None:
    """Raise if what is granted, and the earlier requests that fit, leave too little."""
    counted = _total(each.most_counted for each in others)
    left, held = {name: room[name] + counted[name] for name in room}, Counter[str]()
    for each in sorted((e for e in others if e.order < order), key=lambda e: e.order):
        coming, precedence = each.least_coming, each.order[0]
        if precedence is Precedence.HELD:
            held += coming
        if precedence < Precedence.BOOT or all(
            coming[name] <= left[name] for name in left
        ):
            left = {name: left[name] - coming[name] for name in left}
    for name in (name for name in left if wanted[name] > left[name]):
        reason = _shortage(quota, name, left[name], wanted[name])
        raise QuotaExceeded(reason + _held_by_patterns(held[name]))


def _held_by_patterns(held: int) -> str:
    return f" Patterns hold {held:,} until they are deployed or deleted." * bool(held)


def _shortage(quota: Quota, resource: str, left: int, wanted: int) -> str:
    return (
        f"{str(quota).capitalize()} leaves {max(0, left):,} {limits.title(resource)}, "
        f"and this needs {wanted:,}."
    )


def _check_group_size(worker: Worker, request: NovaRequest) -> None:
    """Raise if the group would pass a limit even if the project had nothing else."""
    spec, size = request.spec, _size(request)
    each = limits.charge(spec) + Counter({MEMBERS: int(bool(request.group))})
    listed = set(spec.instance_group.members or ()) if request.group else set()
    listed.difference_update(request.servers)
    # These rule out domains too, so a tenant could count that many more with them.
    avoided = {
        server
        for reference in request.hints.references
        if reference.key == hints.DIFFERENT_FROM and reference.source is RuleSource.HINT
        for server in reference.targets
    }.difference(listed, request.servers)
    for quota in limits.quotas(request.context, spec.project_id, spec.user_id):
        most = quota.limits(each)
        servers = max(size, len(listed) + len(request.servers))
        # The members need not be read if that many of this flavor are allowed.
        if not avoided and all(servers * each[name] <= most[name] for name in most):
            continue
        members = list(_charges(worker, request, listed, quota))
        servers = max(size - len(members), len(request.servers))
        outside = _total(_charges(worker, request, avoided, quota))
        del outside[MEMBERS]
        present = _total(members) + outside
        for name, limit in most.items():
            if present[name] + servers * each[name] > limit:
                what = (
                    hint_name(hints.SIZE) if servers > len(request.servers) else "This"
                )
                raise QuotaExceeded(
                    f"{what} needs more than {quota} of {limit:,} {limits.title(name)}."
                )


def _charges(
    worker: Worker, request: NovaRequest, listed: Collection[str], quota: Quota
) -> Iterator[Charge]:
    """The charge of each of these servers that exists, as a member of the group."""
    located = worker.locator(request.context).locate(listed)
    living = [
        uuid for uuid, each in located.items() if each.state is not ServerState.GONE
    ]
    project, user = request.spec.project_id, request.spec.user_id
    for spec in uncounted.stored_specs(request.context.elevated(), living).values():
        is_covered = spec.project_id == project and quota.covers(spec.user_id)
        charge = limits.charge(spec) if is_covered else Counter()
        # Legacy quotas limit the members that each user has in a group.
        charge[MEMBERS] = int(limits.is_unified() or spec.user_id == user)
        yield charge


def _total(charges: Iterable[Charge]) -> Charge:
    return sum(charges, Counter[str]())
