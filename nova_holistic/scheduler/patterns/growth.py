"""Which hold a token gives a server, and the servers that a role gains past its plan.

Such a further server has no hold. It is recorded as a member of its role's *stand-in*,
which looks like a hold that has ended, and is not stored. So ties, links and the audit
count it like any other server of the role.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from nova_holistic.decision.locations import ServerState
from nova_holistic.decision.ports import CloudState
from nova_holistic.patterns import tokens
from nova_holistic.patterns.pattern import OTHER_MEMBER
from nova_holistic.store.database import Row
from nova_holistic.store.records import Records

#: The terms of a hold that list what limits its server's hosts.
_LISTED_TERMS = ("pins", "volumes")


class StandIn(NamedTuple):
    """It has those columns of a hold that a boot or a move reads."""

    #: Members refer to it by this. It is made from the role's token.
    id: str
    token: str
    pattern: str
    role: str
    terms: Mapping[str, Any]
    host: None = None
    server: None = None
    is_held: bool = False


def stand_in(holds: Sequence[Row]) -> StandIn:
    """For the holds of one role. It binds a server to what they all have in common."""
    first = holds[0]
    common = {
        key: [x for x in first.terms[key] if all(x in h.terms[key] for h in holds)]
        for key in _LISTED_TERMS
    }
    token = tokens.of_role(first.token)
    terms = {**first.terms, **common, "partition": None}
    return StandIn(token, token, first.pattern, first.role, terms)


def _beside_volumes_of(role: StandIn, lender: Row) -> StandIn:
    """For a server whose volumes are in the same pools as those of ``lender``."""
    terms = {**role.terms, "volumes": lender.terms["volumes"]}
    # A member's column has room for a UUID, and no more.
    return role._replace(id=lender.id.replace("-", "") + tokens.FURTHER, terms=terms)


def _outside_role(role: StandIn) -> StandIn:
    """For a server that is not held, and shares only its group with the role."""
    terms = {**role.terms, **dict.fromkeys(_LISTED_TERMS, ())}
    return role._replace(id=f"{role.id}.", role="", terms=terms)


def by_id(holds: Iterable[Row]) -> dict[str, Row]:
    """The holds and their roles' stand-ins, by the id that members have for them."""
    roles = defaultdict(list)
    for hold in holds:
        roles[tokens.of_role(hold.token)].append(hold)
    found: list[Row] = []
    for its in roles.values():
        role = stand_in(its)
        found += (*its, role, *(_beside_volumes_of(role, each) for each in its))
    return {each.id: each for each in found}


def hold_of(records: Records, token: str, server: str, is_boot: bool) -> Row | None:
    """The hold that a server has, or that its boot would take now; or the stand-in.

    None if the token is no role's.
    """
    if numbered := records.hold(token):
        return numbered
    if not (holds := records.holds_of_role(tokens.of_role(token))):
        return None
    if token.endswith(f".{OTHER_MEMBER}"):
        return _outside_role(stand_in(holds))
    if lender := next((h for h in holds if h.token + tokens.FURTHER == token), None):
        return _beside_volumes_of(stand_in(holds), lender)
    allowed = [each for each in holds if tokens.may_take(token, each.token)]
    own = (each for each in allowed if each.server == server)
    free = (each for each in allowed if is_boot and each.is_held and not each.server)
    return next(own, None) or next(free, None) or stand_in(holds)


def join(records: Records, token: str, server: str, hold: Row) -> Row:
    """Record a boot as a member, and return its hold. ``hold`` is the first to try.

    The store gives a hold to only one of the boots that race for it. Where the token
    allows others, each loser tries the next.
    """
    while True:
        records.join(hold, server)
        now = hold_of(records, token, server, is_boot=True) or hold
        if now.id == hold.id:
            return hold
        hold = now


def forget_deleted(
    records: Records, state: CloudState, members: Collection[Row]
) -> None:
    """Otherwise each server that an autoscaling group ever had would stay on record."""
    settled = {each.server: each.hold for each in members if each.is_settled}
    for server, location in state.locate(settled).items():
        if location.state is ServerState.GONE:
            records.leave(server, settled[server])
