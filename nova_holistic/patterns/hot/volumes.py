"""Reads volumes, and finds the server that attaches each."""

import contextlib
from collections.abc import Iterator

from nova_holistic.files.values import Invalid
from nova_holistic.model.rules import PREFIX
from nova_holistic.patterns.hot import kinds, servers
from nova_holistic.patterns.hot.created import Created, referred
from nova_holistic.patterns.hot.resources import Resource
from nova_holistic.patterns.hot.unknowns import NotKnown
from nova_holistic.patterns.pattern import SERVER, Volume, VolumeRelation

NEAR, APART = f"{PREFIX}:near", f"{PREFIX}:apart"


def read(created: Created, resource: Resource, name: str) -> Volume | None:
    """Return None for a volume that cannot be known, and is left to Cinder."""
    volume, relations = resource.properties, []
    try:
        relations = list(_relations(resource))
        if resource.doubt:
            raise resource.doubt
        for key in ("snapshot_id", "source_volid"):
            if relations and volume[key].is_set:
                cause = "Cinder keeps it beside its source, so no rule can hold"
                raise Invalid(cause, *volume[key].key_path)
        if not (size := volume["size"].whole()):
            raise NotKnown("size is missing", volume.key_path)
        return Volume(
            name=f"[{name}]",
            key_path=volume.key_path,
            size=size,
            type=created.outside(volume["volume_type"], kinds.VOLUME_TYPE),
            zone=volume["availability_zone"].text(),
            relations=relations,
        )
    except NotKnown as error:
        if relations:
            raise cannot_keep_rule(resource, error.reason) from None
        return None


def cannot_keep_rule(volume: Resource, reason: str) -> Invalid:
    """Only a plan can keep a volume's rule, so it cannot be left to Cinder."""
    return Invalid(f"it has a rule, but {reason}", *volume.properties.key_path)


def attachers(created: Created) -> dict[Resource, Resource]:
    """Return the server of each volume. Of several servers, the first one counts."""
    found: dict[Resource, Resource] = {}
    for server in created.of_kind(kinds.SERVER):
        with contextlib.suppress(NotKnown):
            for disk in servers.disks(server.properties):
                if volume := referred(disk["volume_id"], kinds.VOLUME):
                    found.setdefault(volume, server)
    for each in created.of_kind(kinds.ATTACHMENT):
        attacher = referred(each.properties["instance_uuid"], *kinds.SERVERS)
        volume = referred(each.properties["volume_id"], kinds.VOLUME)
        if attacher and volume and not each.doubt:
            found.setdefault(volume, attacher)
    return found


def made_by_nova(server: Resource) -> Iterator[Volume]:
    """Yield the volumes that Nova creates for a server's block devices."""
    with contextlib.suppress(NotKnown):
        for disk in servers.disks(server.properties):
            if not disk["volume_id"].is_set and (size := disk["volume_size"].whole()):
                yield Volume(name="", key_path=disk.key_path, size=size)


def _relations(volume: Resource) -> Iterator[VolumeRelation]:
    hints = volume.properties[kinds.HINTS]
    for key in (key for key in hints.names() if key.lower().startswith(PREFIX)):
        if key not in (NEAR, APART):
            raise Invalid(f"expected {NEAR} or {APART}", *hints[key].key_path)
        try:
            if level := hints[key].text():
                yield VolumeRelation(SERVER, level, key == NEAR)
        except NotKnown as error:
            raise cannot_keep_rule(volume, error.reason) from None
