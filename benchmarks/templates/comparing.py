"""Checks a reading and a rewriting against what Heat would create."""

from collections.abc import Iterator, Mapping
from typing import Any

from nova_holistic.patterns import rendering
from nova_holistic.patterns.hot import kinds
from nova_holistic.patterns.pattern import Pattern, Role

#: Each resource's type and properties, by its path.
Resources = Mapping[str, Any]

HOLD = "holistic:hold"


def tokens(pattern: Pattern) -> rendering.Tokens:
    return rendering.Tokens({name: f"t{n}" for n, name in enumerate(pattern.roles)})


def rewritten(pattern: Pattern, request: Mapping[str, Any]) -> dict[str, Any]:
    """Return the request for Heat, with the hints."""
    rendered = rendering.render_stack(pattern, tokens(pattern))
    return {**request, "template": rendered.template, "files": rendered.files}


def servers(resources: Resources) -> dict[str, Any]:
    return {k: each for k, each in resources.items() if each["type"] in kinds.SERVERS}


def hints(resource: Mapping[str, Any]) -> dict[str, Any]:
    properties = resource["properties"]
    pairs = properties.get(kinds.INSTANCE_HINTS) or ()
    return properties.get(kinds.HINTS) or {x["Key"]: x["Value"] for x in pairs}


def differences(pattern: Pattern, before: Resources, after: Resources) -> Iterator[str]:
    """Compare what Heat creates before and after the rewriting."""
    for path in sorted({*before, *after}):
        if _without_ours(before.get(path)) != _without_ours(after.get(path)):
            yield f"the rewriting changes {path}"
    counts = [each.count for each in pattern.not_held]
    known = sum(role.size for role in pattern.roles.values()) + sum(
        filter(None, counts)
    )
    created = len(servers(before))
    if created < known or (created > known and None not in counts):
        yield f"Heat creates {created} servers, not {known}"

    given = tokens(pattern).holds
    free = {
        role.hold_token(given, nth): role
        for role in pattern.roles.values()
        for nth in range(role.size)
    }
    for path, server in servers(after).items():
        token = hints(server).get(HOLD)
        # A token without an index takes any hold of its role.
        if hold := next((x for x in free if token in (x, x.partition(".")[0])), None):
            found, planned = _of_server(server), _of_role(free.pop(hold))
            # A server that boots from a volume has no image among its properties.
            if found not in (planned, (planned[0], None, planned[2])):
                yield f"{path} is {found}, but its hold is for {planned}"
    if free:
        yield f"no server takes the holds {', '.join(free)}"


def _of_role(role: Role) -> tuple[str | None, ...]:
    return role.flavor.name, role.image and role.image.name, role.zone


def _of_server(server: Mapping[str, Any]) -> tuple[str | None, ...]:
    keys = ("flavor", "image", "availability_zone")
    if server["type"] == kinds.INSTANCE:
        keys = ("InstanceType", "ImageId", "AvailabilityZone")
    values = (server["properties"].get(key) for key in keys)
    return tuple(None if each in (None, "") else str(each).strip() for each in values)


def _without_ours(resource: Mapping[str, Any] | None) -> Any:
    if resource and resource["type"] in kinds.OPAQUE:
        # It may hold a template, whose text Heat's client writes anew.
        return resource["type"]
    if not resource or resource["type"] not in kinds.SERVERS:
        return resource
    others = {k: v for k, v in hints(resource).items() if not k.startswith("holistic:")}
    return {**resource["properties"], kinds.HINTS: others, kinds.INSTANCE_HINTS: None}
