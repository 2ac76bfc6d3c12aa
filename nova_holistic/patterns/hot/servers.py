"""Reads one server: what it asks of a host, and its hints."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from oslo_utils import uuidutils

from nova_holistic.files import values
from nova_holistic.files.documents import KeyPath
from nova_holistic.files.values import Invalid
from nova_holistic.model.rules import POLICIES, PREFIX, Mode
from nova_holistic.patterns.fields import integer
from nova_holistic.patterns.hot import kinds, networks
from nova_holistic.patterns.hot.created import Created, referred
from nova_holistic.patterns.hot.resources import Resource
from nova_holistic.patterns.hot.terms import Term
from nova_holistic.patterns.hot.unknowns import EMPTY, NotKnown, Unknown
from nova_holistic.patterns.pattern import MOST_SERVERS, NamedResource, Role, RoleGroup

_SOURCES = ("volume_id", "snapshot_id", "image", "image_id")


@dataclass
class Hints:
    """Those of a server's hints that are known. They bind even if it is not held."""

    group: RoleGroup | None = None
    values: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    paths: dict[str, KeyPath] = field(default_factory=dict)
    unknown: NotKnown | None = None


def hints(server: Resource) -> Hints:
    found = Hints()
    try:
        stated = list(_stated_hints(server)) if server.kind in kinds.SERVERS else []
    except NotKnown as error:
        return Hints(unknown=error)
    for key, term in stated:
        try:
            found.paths[key] = term.key_path
            if key == "group":
                found.group = _group(term)
            elif texts := _hint_texts(key, term):
                found.values[key] += texts
        except NotKnown as error:
            found.unknown = found.unknown or error
    found.values = dict(found.values)
    return found


def role(created: Created, server: Resource, name: str, found: Hints) -> Role:
    """Describe it as a role of one. Raises NotKnown if it cannot be held."""
    properties, is_instance = server.properties, server.kind == kinds.INSTANCE
    if server.doubt:
        raise server.doubt
    if server.kind in kinds.OPAQUE:
        unknown = Unknown(f"the servers of an {server.kind} are not in the template")
        raise NotKnown.of(unknown, server.type.key_path)
    flavor = properties["InstanceType" if is_instance else "flavor"]
    if flavor.is_absent:
        raise Invalid(f"{flavor.key_path[-1]} is missing", *properties.key_path)
    if not (named := created.outside(flavor, kinds.FLAVOR)):
        raise NotKnown.of(EMPTY, flavor.key_path)
    image = properties["ImageId" if is_instance else "image"]
    zone = properties["AvailabilityZone" if is_instance else "availability_zone"]
    result = Role(
        name=name,
        key_path=properties.key_path,
        flavor=named,
        image=created.outside(image, *kinds.IMAGES),
        zone=zone.text() if created.outside(zone, kinds.AGGREGATE) else None,
        group=found.group,
        hints=found.values,
        hint_paths=found.paths,
    )
    if ":" in (result.zone or ""):
        raise NotKnown.of(Unknown("it names a host"), zone.key_path)
    (_read_instance if is_instance else _read_server)(created, properties, result)
    if found.unknown:
        raise found.unknown
    return result


def disks(server: Term) -> Iterator[Term]:
    yield from server["block_device_mapping"].items()
    yield from server["block_device_mapping_v2"].items()


def _read_server(created: Created, server: Term, result: Role) -> None:
    result.boots_from_volume = not result.image
    for disk in filter(_is_boot_disk, disks(server)):
        result.boots_from_volume = True
        result.image = _image_of(created, disk) or result.image
        break
    result.ports = networks.ports(created, server["networks"])
    result.allocate_network = networks.allocation(server["networks"])


def _read_instance(created: Created, instance: Term, result: Role) -> None:
    for key in ("NetworkInterfaces", "BlockDeviceMappings"):
        if (term := instance[key]).value:
            unknown = Unknown(f"it is read only in an {kinds.SERVER}")
            raise NotKnown.of(unknown, term.key_path)
    if instance["SubnetId"].is_set:
        result.ports = [networks.on_subnet(created, instance["SubnetId"])]


def _is_boot_disk(disk: Term) -> bool:
    if "block_device_mapping" in disk.key_path[-2:]:
        return disk["device_name"].text() in ("vda", "/dev/vda")
    if (index := disk["boot_index"].text()) is not None:
        return index == "0"
    # Heat's default is 0 for a disk that has a source.
    return disk.either(*_SOURCES).is_set


def _image_of(created: Created, disk: Term) -> NamedResource | None:
    if volume := referred(disk["volume_id"], kinds.VOLUME):
        source = volume.properties.either("image", "imageRef")
    else:
        # An unknown volume could have an image's requirements too.
        disk["volume_id"].known()
        source = disk.either("image", "image_id")
    return created.outside(source, *kinds.IMAGES)


def _stated_hints(server: Resource) -> Iterator[tuple[str, Term]]:
    if server.kind == kinds.INSTANCE:
        for pair in server.properties[kinds.INSTANCE_HINTS].items():
            yield pair["Key"].text() or "", pair["Value"]
    else:
        stated = server.properties[kinds.HINTS]
        yield from ((key, stated[key]) for key in stated.names())


def _hint_texts(key: str, term: Term) -> list[str] | None:
    term.known()
    try:
        return term.read(values.texts)
    except Invalid:
        if key.lower().startswith(PREFIX):
            raise
        # Nova passes any value on to its filters, such as the nested lists of a query.
        unknown = Unknown("only a hint that is text, or a list of texts, is planned")
        raise NotKnown.of(unknown, term.key_path) from None


def _group(term: Term) -> RoleGroup | None:
    if not (own := referred(term, kinds.SERVER_GROUP)):
        outside = term.text()
        # Nova takes an id in either case, but other patterns' holds are found by text.
        if outside and uuidutils.is_uuid_like(outside):
            outside = outside.lower()
        return RoleGroup(outside, Mode.SOFT_ANTI_AFFINITY, 1, True) if outside else None
    stated = own.properties["policies"]
    # Heat passes on only the first.
    policy, *_ = stated.read(values.texts) or [Mode.ANTI_AFFINITY]
    if policy not in POLICIES:
        raise Invalid(f"expected one of {', '.join(POLICIES)}", *stated.key_path)
    most = own.properties["rules"]["max_server_per_host"].read(
        integer(MOST_SERVERS).read
    )
    return RoleGroup(
        "/".join(each.name for each in own.lineage), Mode(policy), most or 1
    )
