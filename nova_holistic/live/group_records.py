"""Adding what the store has on groups: their rules, and their members' partitions."""

from collections.abc import Mapping
from typing import Any

from nova_holistic.live.connection import Connection
from nova_holistic.model import stored_rules
from nova_holistic.model.settings import Settings
from nova_holistic.snapshot.cloud import Cloud, Topic

_KEY = "stored_groups"


def add_to(cloud: Cloud, connection: Connection, settings: Mapping[str, Any]) -> None:
    """``settings`` is an earlier reply to ``GET /v1/settings``.

    The API is asked again. A partition is recorded before its server is placed, so a
    reply that follows the list of servers has them all. A rule may be new, too. If
    that call fails, CloudError is raised.
    """
    if not cloud.groups:
        return
    if "unavailable" in settings:
        message = "The groups' stored rules and partitions are unknown."
        cloud.leave_out(Topic.STORED_RULES, message)
        return
    # A scheduler of an older release has no stored rules.
    if not {_KEY, "scheduler"} <= settings.keys():
        return
    records = connection.settings().get(_KEY, settings[_KEY])
    # Not the cloud's levels, to which --levels may have added some.
    levels = Settings(
        topology_levels=tuple(settings["scheduler"]["topology_levels"])
    ).levels
    for group in cloud.groups:
        if stored := records.get(group.id, {}).get("rules"):
            rules, group.skipped_rules = stored_rules.parse(stored, levels)
            group.rules = stored_rules.as_stored(rules)
    for server in cloud.servers:
        partitions = records.get(server.group, {}).get("partitions", {})
        server.partition = partitions.get(server.id)
