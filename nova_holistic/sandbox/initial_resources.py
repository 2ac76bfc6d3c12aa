"""Give a new sandbox its racks, zones, flavors and image, through the public APIs."""

import uuid
from typing import Any

from nova_holistic.sandbox import production
from nova_holistic.sandbox.client import IMAGE_ID, IMAGE_NAME, Client
from nova_holistic.sandbox.shape import Shape

# VCPUs, MiB of memory and GB of disk. A default host holds 16, 4, 2 and 1.
FLAVORS = {
    "small": (1, 2048, 10),
    "medium": (4, 8192, 40),
    "large": (8, 16384, 80),
    "whole-host": (16, 32768, 160),
}


def add_defaults(admin: Client, shape: Shape) -> None:
    for zone, hosts in shape.zone_hosts.items():
        _add_aggregate(admin, zone, hosts, {"availability_zone": zone})
    for rack, hosts in shape.rack_hosts.items():
        _add_aggregate(admin, rack, hosts, {"rack": rack})
    for name, (vcpus, ram, disk) in FLAVORS.items():
        admin.create_flavor(vcpus, ram, disk, name=name)
    _add_image(admin, IMAGE_ID, IMAGE_NAME)


def add_production_flavor(admin: Client) -> None:
    tpm = {"hw:tpm_version": "2.0"}
    admin.create_flavor(*FLAVORS["small"], tpm, name=production.TPM_FLAVOR)


def add_pattern_resources(admin: Client) -> None:
    """Add the flavors and the image that examples/pattern.yaml names."""
    for name in ("small", "large"):
        admin.create_flavor(*FLAVORS[name], name=f"m1.{name}")
    _add_image(admin, str(uuid.uuid4()), "debian")


def _add_aggregate(
    admin: Client, name: str, hosts: list[str], metadata: dict[str, Any]
) -> None:
    created = admin.compute.post("/os-aggregates", json={"aggregate": {"name": name}})
    action = f"/os-aggregates/{created.json()['aggregate']['id']}/action"
    for host in hosts:
        admin.compute.post(action, json={"add_host": {"host": host}})
    # Set the metadata last. Otherwise Nova checks all zones for each added host.
    admin.compute.post(action, json={"set_metadata": {"metadata": metadata}})


def _add_image(admin: Client, key: str, name: str) -> None:
    image = {
        "id": key,
        "name": name,
        "visibility": "public",
        "disk_format": "raw",
        "container_format": "bare",
    }
    admin.image.post("/v2/images", json=image)
    admin.image.put(
        f"/v2/images/{key}/file",
        data=bytes(1024),
        headers={"Content-Type": "application/octet-stream"},
    )
