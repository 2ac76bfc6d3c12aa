"""Nova's records of servers, as the profiles that policies see."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from nova import exception, objects
from nova.api.openstack import common
from nova.scheduler import utils
from oslo_serialization import jsonutils

from nova_holistic.model.facts import Key, ServerProfile, stable_status
from nova_holistic.policy.program import Need
from nova_holistic.scheduler.policies import rows
from nova_holistic.scheduler.policies.host_finder import HostFinder
from nova_holistic.scheduler.policies.meters import Readings
from nova_holistic.scheduler.request import group_of


def owner(spec: Any) -> ServerProfile:
    user = spec.user_id if "user_id" in spec else None
    return ServerProfile(project=spec.project_id, user=user or "")


class ProfileReader:
    """Builds ServerProfiles. Costly fields stay blank unless a policy needs them."""

    def __init__(
        self, context: Any, hosts: HostFinder, needs: Need, readings: Readings
    ) -> None:
        self._context = context
        self._hosts = hosts
        self._needs = needs
        self._readings = readings

    def of_request(self, spec: Any, server: str = "") -> ServerProfile:
        """The profile of one server or, with no id, of any server of the request."""
        is_bfv = "is_bfv" in spec and spec.is_bfv
        image = spec.image if "image" in spec else None
        return dataclasses.replace(
            owner(spec),
            id=server,
            name=self._name(server) if server and Need.NAME in self._needs else "",
            image=image.id if image and "id" in image and not is_bfv else "",
            flavor=spec.flavor.name if "name" in spec.flavor else "",
            group=group_of(spec) or "",
            resources=self._resources(spec.flavor, is_bfv),
            usage=self._usage(server),
        )

    def of_boot(self, server: str) -> ServerProfile | None:
        """The profile of a server that has no cell yet; None if it was deleted."""
        try:
            spec = objects.RequestSpec.get_by_instance_uuid(self._context, server)
        except exception.RequestSpecNotFound:
            return None
        return self.of_request(spec, server)

    def of_rows(self, cell: str, found: Sequence[Any]) -> list[ServerProfile]:
        uuids = [row.uuid for row in found]
        stored: Mapping[str, str] = {}
        groups: Mapping[str, str] = {}
        if uuids and self._needs & (Need.FLAVOR | Need.RESOURCES):
            stored = self._hosts.ask([cell], rows.flavors, uuids).get(cell, {})
            self._hosts.require([cell])
        if uuids and Need.GROUP in self._needs:
            groups = rows.memberships(self._context, Key.ID, uuids)
        profiles = []
        for row in found:
            name, resources = "", _basics(row)
            if text := stored.get(row.uuid):
                name, resources = _read_flavor(text, not row.image_ref)
            profiles.append(
                ServerProfile(
                    id=row.uuid,
                    name=row.display_name or "",
                    status=stable_status(common.status_from_state(row.vm_state)),
                    project=row.project_id or "",
                    user=row.user_id or "",
                    image=row.image_ref or "",
                    flavor=name,
                    group=groups.get(row.uuid, ""),
                    resources=resources,
                    usage=self._usage(row.uuid),
                )
            )
        return profiles

    def _resources(self, flavor: Any, is_bfv: bool) -> Mapping[str, int]:
        is_needed = Need.RESOURCES in self._needs
        return _requested_resources(flavor, is_bfv) if is_needed else _basics(flavor)

    def _usage(self, server: str) -> dict[str, float]:
        return {m: of[server] for m, of in self._readings.items() if server in of}

    def _name(self, server: str) -> str:
        try:
            build = objects.BuildRequest.get_by_instance_uuid(self._context, server)
        except exception.BuildRequestNotFound:
            hosts = self._hosts
            cells = hosts.ask(hosts.cells, rows.servers, Key.ID, [server])
            return next((r.display_name or "" for c in cells.values() for r in c), "")
        return str(build.instance.display_name or "")


def _basics(sized: Any) -> Mapping[str, int]:
    """The vCPUs and memory, which are assumed in use where a reading is missing."""
    return {"VCPU": sized.vcpus or 0, "MEMORY_MB": sized.memory_mb or 0}


def _requested_resources(flavor: Any, is_bfv: bool) -> Mapping[str, int]:
    spec = objects.RequestSpec(flavor=flavor, is_bfv=is_bfv)
    return dict(utils.ResourceRequest.from_request_spec(spec).merged_resources())


@functools.lru_cache(maxsize=1024)
def _read_flavor(stored: str, is_bfv: bool) -> tuple[str, Mapping[str, int]]:
    flavor = objects.Flavor.obj_from_primitive(jsonutils.loads(stored)["cur"])
    return flavor.name, _requested_resources(flavor, is_bfv)
