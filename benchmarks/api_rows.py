"""The rows that Nova's API needs to show a bulk cloud's servers, and their groups."""

import json
import uuid

from benchmarks.bulk.rows import LIVE, Rows
from benchmarks.bulk.server_rows import LONG_AGO, OWNER

#: So many of each host's servers are in groups, and a group has so many members.
GROUPED = GROUP_SIZE = 5
#: The stored texts have these where each server's own ids go.
_SERVER, _GROUP = str(uuid.UUID(int=1)), str(uuid.UUID(int=2))
_IMAGE = str(uuid.UUID(int=3))
#: A server's number on its host.
_NUMBER = "CAST(RIGHT(i.uuid, 12) AS UNSIGNED)"
_GROUP_UUID = "CONCAT(LPAD({}, 8, '0'), '-0000-4000-9000-000000000000')"
_IMAGE_PROPERTIES = {"hw_disk_bus": "scsi", "os_type": "linux", "os_distro": "debian"}


def add(rows: Rows, hosts: int) -> None:
    """Give each live server a flavor, a request and a port, and half of them a group.

    A group's members are a fifth of the cloud apart, so they are in different racks.
    """
    stride = hosts // GROUP_SIZE
    group = f"1 + {_NUMBER} * {stride} + i.compute_id MOD {stride}"
    _add_groups(rows, GROUPED * stride)
    flavors, specs = zip(*map(_texts, range(LIVE)), strict=True)
    pick = f"ELT(1 + {_NUMBER}, {', '.join(['%s'] * LIVE)})"
    for cell in rows.cells:
        database = f"nova_{cell}"
        live = f"{database}.instances i WHERE i.deleted = 0"
        rows.run(
            f"UPDATE {database}.instances SET display_name = CONCAT('server-', id), "
            "image_ref = %s, power_state = 1, locked = 0, updated_at = created_at "
            "WHERE deleted = 0",
            _IMAGE,
        )
        rows.run(
            f"INSERT INTO {database}.instance_extra (instance_uuid, deleted, flavor) "
            f"SELECT i.uuid, 0, {pick} FROM {live}",
            *flavors,
        )
        rows.run(
            f"INSERT INTO {database}.instance_info_caches "
            f"(instance_uuid, deleted, network_info) SELECT i.uuid, 0, %s FROM {live}",
            _ports(),
        )
        rows.run(
            f"INSERT INTO {database}.instance_metadata "
            "(instance_uuid, deleted, `key`, value) "
            f"SELECT i.uuid, 0, 'role', 'worker' FROM {live}"
        )
        rows.run(
            "INSERT INTO nova_api.request_specs (instance_uuid, spec) SELECT i.uuid, "
            f"REPLACE(REPLACE({pick}, '{_SERVER}', i.uuid), "
            f"'{_GROUP}', {_GROUP_UUID.format(group)}) FROM {live}",
            *specs,
        )
        rows.run(
            "INSERT INTO nova_api.instance_group_member (instance_uuid, group_id) "
            f"SELECT i.uuid, {group} FROM {live} AND {_NUMBER} < {GROUPED}"
        )


def _add_groups(rows: Rows, count: int) -> None:
    rows.run(
        "INSERT INTO nova_api.instance_groups (id, uuid, name, project_id, user_id, "
        f"created_at) SELECT seq, {_GROUP_UUID.format('seq')}, CONCAT('g', seq), "
        f"'{OWNER}', '{OWNER}', '{LONG_AGO}' FROM seq_1_to_{count}"
    )
    rows.run(
        "INSERT INTO nova_api.instance_group_policy (group_id, policy) "
        "SELECT id, 'anti-affinity' FROM nova_api.instance_groups"
    )


def _texts(number: int) -> tuple[str, str]:
    """Return the stored flavor and RequestSpec of the servers with this number."""
    from nova import objects

    objects.register_all()
    size = number + 1
    flavor = objects.Flavor(
        id=size,
        flavorid=str(size),
        name=f"m{size}",
        vcpus=size,
        memory_mb=2048 * size,
        root_gb=20,
        extra_specs={"hw_rng:allowed": "True", "quota:disk_read_iops_sec": "5000"},
        **dict.fromkeys(("ephemeral_gb", "swap", "vcpu_weight", "deleted"), 0),
        **dict.fromkeys(("description", "updated_at", "deleted_at")),
        created_at=LONG_AGO,
        rxtx_factor=1,
        disabled=False,
        is_public=True,
    )
    spec = objects.RequestSpec(
        instance_uuid=_SERVER,
        flavor=flavor,
        image=objects.ImageMeta.from_dict(
            {"id": _IMAGE, "disk_format": "raw", "properties": _IMAGE_PROPERTIES}
        ),
        pci_requests=objects.InstancePCIRequests(requests=[]),
        limits=objects.SchedulerLimits.from_dict({}),
        security_groups=objects.SecurityGroupList(objects=[]),
        project_id=OWNER,
        user_id=OWNER,
        num_instances=1,
        is_bfv=False,
        scheduler_hints={},
        **dict.fromkeys(("numa_topology", "availability_zone", "instance_group")),
        **dict.fromkeys(("force_hosts", "force_nodes", "ignore_hosts", "retry")),
    )
    if number < GROUPED:
        spec.scheduler_hints = {"group": [_GROUP], "holistic:rack": ["anti-affinity"]}
        spec.instance_group = objects.InstanceGroup(uuid=_GROUP, policy="anti-affinity")
    stored = {"cur": flavor.obj_to_primitive(), "old": None, "new": None}
    return json.dumps(stored), json.dumps(spec.obj_to_primitive())


def _ports() -> str:
    from nova.network import model

    address = model.FixedIP(address="10.0.0.2")
    subnet = model.Subnet("10.0.0.0/8", gateway=model.IP("10.0.0.1"), ips=[address])
    network = model.Network(str(uuid.uuid4()), "br-int", "private", [subnet])
    port = model.VIF(str(uuid.uuid4()), "fa:16:3e:00:00:01", network, "ovs")
    return model.NetworkInfo([port]).json()
