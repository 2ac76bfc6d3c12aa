"""The aggregates that Nova's prefilters look for, without their lists of hosts."""

import functools
from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa
from nova.db.api import api as api_db
from nova.db.api import models as api_models
from nova.scheduler.request_filter import TENANT_METADATA_KEY

_AGGREGATES = api_models.Aggregate.__table__.c
_METADATA = api_models.AggregateMetadata.__table__.c

# The database compares, as it does for Nova: MySQL ignores case, and SQLite does not.
# Each condition names the key, because only that column has an index.
_CONDITIONS = {
    "project": sa.and_(
        _METADATA.key.like(f"{TENANT_METADATA_KEY}%"),
        _METADATA.value == sa.bindparam("project"),
    ),
    "zone": sa.and_(
        _METADATA.key == "availability_zone", _METADATA.value == sa.bindparam("zone")
    ),
    "traits": sa.and_(
        _METADATA.key.like("trait:%"),
        _METADATA.key.not_in(sa.bindparam("traits", expanding=True)),
        _METADATA.value == "required",
    ),
}


class Aggregates(NamedTuple):
    """Their UUIDs."""

    of_project: set[str]
    of_zone: set[str]
    #: Those that require a trait which the request does not.
    isolated: set[str]


def find(
    context: Any, project: str | None, zone: str | None, traits: Collection[str] | None
) -> Aggregates:
    """In one query. Nothing is looked up for an argument that is None."""
    keys = None if traits is None else [f"trait:{trait}" for trait in traits]
    given = {"project": project, "zone": zone, "traits": keys}
    values = {name: value for name, value in given.items() if value is not None}
    found: dict[str, set[str]] = {name: set() for name in given}
    for name, uuid, key in _read(context, values) if values else ():
        # Nova compares this key in Python, where case counts.
        if name != "project" or key.startswith(TENANT_METADATA_KEY):
            found[name].add(uuid)
    return Aggregates(*found.values())


@api_db.context_manager.reader
def _read(context: Any, values: dict[str, Any]) -> list[Any]:
    return list(context.session.execute(_query(*values), values))


# Built once: building takes as long as running.
@functools.cache
def _query(*conditions: str) -> Any:
    return sa.union_all(
        *(
            sa.select(sa.literal(name), _AGGREGATES.uuid, _METADATA.key).where(
                _METADATA.aggregate_id == _AGGREGATES.id, _CONDITIONS[name]
            )
            for name in conditions
        )
    )
