"""Finding what a pattern names, and checking Cinder's quota."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from oslo_utils import uuidutils

from nova_holistic.api.patterns.cloud import UserCloud
from nova_holistic.api.patterns.port_lookups import PortLookups
from nova_holistic.model.text import quoted
from nova_holistic.model.typos import nearest
from nova_holistic.patterns import groups
from nova_holistic.patterns.pattern import NamedResource, Pattern, Role

Entry = Mapping[str, Any]

#: The longest image field that is passed on to the scheduler as a property.
_MOST_PROPERTY_LENGTH = 4096


class OverQuota(Exception):
    pass


class Lookups:
    """Resolves a pattern's flavors, images, networks and volume types to ids."""

    def __init__(self, cloud: UserCloud, pattern: Pattern) -> None:
        self._cloud, self._pattern = cloud, pattern
        self._listed = cache(self._list)
        self._ports = PortLookups(cloud, pattern, self._one)

    def question(self) -> dict[str, Any]:
        """Return what the scheduler needs besides the text. It contains no token."""
        servers = {name: self._role(r) for name, r in self._pattern.roles.items()}
        has_ports = any(each["ports"] for each in servers.values())
        found = {
            "servers": servers,
            "ports_left": self._ports.left_in_quota() if has_ports else None,
            "groups": {
                key: self._group(each)
                for key, each in groups.outside(self._pattern).items()
            },
            "volume_types": self._volume_types(),
        }
        self._check_volumes()
        return found

    def _role(self, role: Role) -> dict[str, Any]:
        flavor = self._one("flavor", role.flavor, self._listed("flavors"))
        found: dict[str, Any] = {"flavor": flavor["id"]}
        if role.key_name:
            self._one("key pair", role.key_name, self._listed("keypairs"))
        if role.image:
            image = self._one(
                "image", role.image, self._listed("images", role.image.name)
            )
            self._check_image(role, flavor, image)
            found["image_id"] = image["id"]
            found["image_properties"] = {
                k: v
                for k, v in image.items()
                if type(v) is str and len(v) <= _MOST_PROPERTY_LENGTH
            }
        found["ports"] = self._ports.of(role)
        if role.zone:
            zone = NamedResource(role.zone, (*role.key_path, "zone"))
            self._one("availability zone", zone, self._listed("zones"))
        return found

    def _group(self, named: NamedResource) -> tuple[str, int]:
        """An existing group's policy, and how many members it allows on a host."""
        is_id = uuidutils.is_uuid_like(named.name)
        path = f"/os-server-groups/{named.name}"
        group = is_id and (self._cloud.compute.find(path) or {}).get("server_group")
        # Nova shows an admin any project's group.
        project = self._cloud.get_session().get_project_id()
        if not group or group["project_id"] != project:
            cause = f"the project has no server group with the id {quoted(named.name)}"
            raise self._pattern.fault(named.key_path, cause)
        return group["policy"], int(group["rules"].get("max_server_per_host", 1))

    def _check_image(self, role: Role, flavor: Entry, image: Entry) -> None:
        disk = 0 if role.boots_from_volume else flavor["disk"]
        if image["status"] != "active":
            cause = "the image is not active"
        elif image["min_ram"] > flavor["ram"] or 0 < disk < image["min_disk"]:
            cause = "the flavor is too small for the image"
        else:
            return
        raise self._pattern.fault(role.image.key_path if role.image else (), cause)

    def _volume_types(self) -> dict[str, str]:
        types = {}
        for volume in self._pattern.every_volume():
            if named := volume.type:
                found = self._one("volume type", named, self._listed("types"))
                types[named.name] = found["id"]
            elif "" not in types:
                default = self._cloud.volume.get("/types/default")
                types[""] = default["volume_type"]["id"]
        return types

    def _check_volumes(self) -> None:
        if sizes := [volume.size for volume in self._pattern.every_volume()]:
            limits = self._cloud.volume.get("/limits")["limits"]["absolute"]
            for what, wanted, most, used in (
                ("volumes", len(sizes), "maxTotalVolumes", "totalVolumesUsed"),
                ("GB", sum(sizes), "maxTotalVolumeGigabytes", "totalGigabytesUsed"),
            ):
                left = max(0, limits[most] - limits[used])
                if limits[most] >= 0 and wanted > left:
                    raise OverQuota(
                        f"The project's quota leaves {left:,} {what}, and the pattern "
                        f"needs {wanted:,}."
                    )

    def _list(self, kind: str, name: str = "") -> list[Entry]:
        cloud, key = self._cloud, "id" if uuidutils.is_uuid_like(name) else "name"
        match kind:
            case "flavors":
                return list(cloud.compute.pages("/flavors/detail", kind))
            case "keypairs":
                return [
                    each["keypair"] for each in cloud.compute.get("/os-keypairs")[kind]
                ]
            case "zones":
                zones = cloud.compute.get("/os-availability-zone")
                return [{"name": z["zoneName"]} for z in zones["availabilityZoneInfo"]]
            case "types":
                return list(cloud.volume.get("/types")["volume_types"])
            case "images" if key == "id":
                # A community image is not listed, so get it by id.
                return list(filter(None, [cloud.image.find(f"/v2/images/{name}")]))
        return list(cloud.image.get("/v2/images", name=name)[kind])

    def _one(self, what: str, named: NamedResource, entries: list[Entry]) -> Entry:
        name = named.name
        by_id = [each for each in entries if each.get("id") == name]
        found = by_id or [each for each in entries if each.get("name") == name]
        if len(found) == 1:
            return found[0]
        cause = f"no {what} is named {quoted(name)}"
        if found:
            cause = f"several are named {quoted(name)}; give the {what}'s id"
        elif names := [each["name"] for each in entries if each.get("name")]:
            cause += f"; did you mean {nearest(name, names)}?"
        raise self._pattern.fault(named.key_path, cause)
