"""Reads a Heat template as a pattern.

Every value that affects placement must be known before the stack is created.
"""

from collections.abc import Iterator, Mapping

from nova_holistic.files import values
from nova_holistic.files.documents import KeyPath, TypedDocument
from nova_holistic.files.values import Invalid
from nova_holistic.model.rules import POLICIES, PREFIX, Mode
from nova_holistic.model.text import quoted
from nova_holistic.patterns import pattern as parts
from nova_holistic.patterns.fields import integer
from nova_holistic.patterns.hot_values import TemplateContext, TemplateMapping
from nova_holistic.patterns.pattern import (
    NamedResource,
    Pattern,
    Role,
    Volume,
    VolumeRelation,
)

VERSION_KEY = "heat_template_version"
SERVER = "OS::Nova::Server"
SERVER_GROUP = "OS::Nova::ServerGroup"
RESOURCE_GROUP = "OS::Heat::ResourceGroup"
VOLUME = "OS::Cinder::Volume"
ATTACHMENT = "OS::Cinder::VolumeAttachment"
HINTS = "scheduler_hints"
NEAR, APART = f"{PREFIX}:near", f"{PREFIX}:apart"

_PORT, _NETWORK, _SUBNET = (f"OS::Neutron::{x}" for x in ("Port", "Net", "Subnet"))
_ADDRESSING = {"subnet", "fixed_ip", "fixed_ips"}
#: These resource types create no server or volume, and do not affect placement.
_IGNORED_TYPES = {
    *(SERVER_GROUP, ATTACHMENT, _PORT, _NETWORK, "OS::Nova::KeyPair"),
    *(
        f"OS::Neutron::{name}"
        for name in (
            *("Subnet", "Router", "RouterInterface", "SecurityGroup"),
            *("SecurityGroupRule", "FloatingIP", "FloatingIPAssociation"),
        )
    ),
    *(
        f"OS::Heat::{name}"
        for name in (
            *("SoftwareConfig", "SoftwareDeployment", "SoftwareDeploymentGroup"),
            *("StructuredConfig", "StructuredDeployment", "CloudConfig", "None"),
            *("MultipartMime", "RandomString", "Value", "Delay"),
            *("WaitCondition", "WaitConditionHandle"),
        )
    ),
}


def read(document: TypedDocument, name: str, parameters: Mapping[str, str]) -> Pattern:
    template = document.typed_root
    reader = _TemplateReader(context := TemplateContext(template, parameters))
    return Pattern(
        name=name,
        roles=reader.roles,
        unattached_volumes=reader.unattached_volumes,
        template=template,
        parameters=context.used,
        fault=document.fault,
    )


class _TemplateReader:
    """Collects the roles and the volumes of a template's resources."""

    def __init__(self, context: TemplateContext) -> None:
        self._context = context
        self.roles: dict[str, Role] = {}
        self.unattached_volumes: list[Volume] = []
        self._volumes: dict[str, Volume] = {}
        attachments: list[tuple[str | None, str | None]] = []
        for name in context.resources:
            kind, properties = context.resource(name)
            count = None
            if kind == RESOURCE_GROUP:
                count, kind, properties = _members(properties)
            if kind in (SERVER, VOLUME):
                context.refuse(name, "condition", "external_id")
            elif kind in (SERVER_GROUP, _NETWORK, _PORT, _SUBNET):
                context.refuse(name, "external_id")
            if kind == SERVER and count != 0:
                self.roles[name] = self._role(name, count, properties)
                self._add_unattached(list(_new_disks(properties)) * (count or 1))
                if count is None:
                    for disk in _disks(properties):
                        attachments.append((name, disk.resource("volume_id")))
            elif kind == VOLUME and (volume := _volume(name, properties)):
                if count is None:
                    self._volumes[name] = volume
                else:
                    self._add_unattached([volume] * count)
            elif kind == ATTACHMENT:
                server = properties.resource("instance_uuid")
                attachments.append((server, properties.resource("volume_id")))
            elif kind not in (*_IGNORED_TYPES, SERVER, VOLUME):
                cause = f"cannot tell what a {quoted(kind)} would place"
                raise Invalid(cause, *properties.key_path[:-1], "type")
        for server, attached in attachments:
            if server in self.roles and attached in self._volumes:
                role = self.roles[server]
                role.volumes = [*role.volumes, self._volumes.pop(attached)]
        self._add_unattached(list(self._volumes.values()))

    def _add_unattached(self, volumes: list[Volume]) -> None:
        for volume in volumes:
            if volume.relations:
                cause = "it has a rule, but no single server here attaches it"
                raise Invalid(cause, *volume.key_path)
        self.unattached_volumes += volumes

    def _role(self, name: str, count: int | None, server: TemplateMapping) -> Role:
        if not (flavor := server.named("flavor")):
            raise Invalid("flavor is missing", *server.key_path)
        image = server.named("image")
        boots_from_volume = not image
        for disk in _disks(server):
            if str(disk.get("boot_index")) == "0" or disk.get("device_name") == "vda":
                boots_from_volume = True
                if volume := disk.resource("volume_id"):
                    _, disk = self._context.resource(volume)
                image = disk.named("image") or disk.named("image_id") or image
        networks = list(self._networks(server))
        hints = server.mapping(HINTS)
        return Role(
            name=name,
            key_path=server.key_path,
            count=count,
            flavor=flavor,
            image=image,
            boots_from_volume=boots_from_volume,
            index=server.index,
            ports=[
                parts.Port(
                    key_path=network.key_path,
                    network=network,
                    fixed_ips=[parts.FixedIp()] if is_addressed else None,
                )
                for network, is_addressed in networks
            ],
            allocate_network="auto" if _is_automatic(server) else "none",
            zone=server.read("availability_zone", values.text),
            group=self._group(hints),
            hints={
                key: hints.read(key, values.texts) or []
                for key in hints.keys
                if key != "group"
            },
            hint_paths={key: (*hints.key_path, key) for key in hints.keys},
        )

    def _group(self, hints: TemplateMapping) -> parts.RoleGroup | None:
        if "group" not in hints.keys:
            return None
        name = hints.resource("group")
        kind, group = self._context.resource(name) if name else ("", hints)
        if not name or kind != SERVER_GROUP:
            cause = f"it must be get_resource of an {SERVER_GROUP} in this template"
            raise Invalid(cause, *hints.key_path, "group")
        policies = group.read("policies", values.texts) or [Mode.ANTI_AFFINITY]
        if len(policies) != 1 or policies[0] not in POLICIES:
            cause = f"expected one of {', '.join(POLICIES)}"
            raise Invalid(cause, *group.key_path, "policies")
        most = group.mapping("rules").read(
            "max_server_per_host", integer(parts.MOST_SERVERS).read
        )
        return parts.RoleGroup(name, Mode(policies[0]), most or 1)

    def _networks(
        self, server: TemplateMapping
    ) -> Iterator[tuple[NamedResource, bool]]:
        """Yield each existing network, and whether a subnet or address is asked for.

        A network that the template itself creates is skipped, because it is not routed.
        """
        for entry in server.items("networks"):
            if port := entry.resource("port"):
                _, entry = self._context.resource(port)
            keys = {"network", "network_id", "uuid"}.intersection(entry.keys)
            for key in keys:
                if not entry.resource(key) and (network := entry.named(key)):
                    yield network, not _ADDRESSING.isdisjoint(entry.keys)
            if not (keys or entry.resource("subnet") or entry.get("allocate_network")):
                cause = "give its network too, which may limit the hosts"
                raise Invalid(cause, *entry.key_path)


def _members(group: TemplateMapping) -> tuple[int, str, TemplateMapping]:
    if "removal_policies" in group.keys:
        cause = "cannot tell which members remain"
        raise Invalid(cause, *group.key_path, "removal_policies")
    count = group.read("count", values.whole)
    if count and count > parts.MOST_SERVERS:
        raise Invalid(f"the limit is {parts.MOST_SERVERS:,}", *group.key_path, "count")
    member = group.mapping("resource_def")
    properties = member.mapping("properties")
    properties.index = group.read("index_var", values.text) or "%index%"
    kind = member.read("type", values.text) or ""
    return 1 if count is None else count, kind, properties


def _disks(server: TemplateMapping) -> Iterator[TemplateMapping]:
    yield from server.items("block_device_mapping")
    yield from server.items("block_device_mapping_v2")


def _is_automatic(server: TemplateMapping) -> bool:
    return any(x.get("allocate_network") == "auto" for x in server.items("networks"))


def _new_disks(server: TemplateMapping) -> Iterator[Volume]:
    """Yield the volumes that Nova would create for a server's block devices."""
    for disk in _disks(server):
        if "volume_id" not in disk.keys and (
            size := disk.read("volume_size", values.whole)
        ):
            yield Volume(name="", key_path=disk.key_path, size=size)


def _volume(name: str, volume: TemplateMapping) -> Volume | None:
    """Read a volume. Return None if it takes its size from its source."""
    hints = volume.mapping(HINTS)
    key_path: KeyPath = volume.key_path
    for key in hints.keys:
        if key.lower().startswith(PREFIX) and key not in (NEAR, APART):
            raise Invalid(f"expected {NEAR} or {APART}", *hints.key_path, key)
    relations = [
        VolumeRelation(parts.SERVER, level, key == NEAR)
        for key in (NEAR, APART)
        if (level := hints.read(key, values.text))
    ]
    for key in ("snapshot_id", "source_volid"):
        if relations and key in volume.keys:
            cause = "Cinder keeps it beside its source, so no rule can hold"
            raise Invalid(cause, *key_path, key)
    if not (size := volume.read("size", values.whole)):
        if relations:
            raise Invalid("size is missing", *key_path)
        return None
    return Volume(
        name=f"[{name}]",
        key_path=key_path,
        size=size,
        type=volume.named("volume_type"),
        zone=volume.read("availability_zone", values.text),
        relations=relations,
    )
