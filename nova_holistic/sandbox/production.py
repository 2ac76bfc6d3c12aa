"""What ``--production`` adds, to resemble a cloud that deployment tools set up."""

import contextlib
import hashlib
from pathlib import Path

from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.shape import Shape

#: A compute node that has started, but is not mapped to its cell yet.
NEW_HOST = "new-h1"

#: Nova refuses to live-migrate a server of this flavor.
TPM_FLAVOR = "small.tpm"

#: Fewer than the default shape has hosts, so that clients must ask for more pages.
MAX_LIMIT = 10

# As both kolla-ansible and openstack-helm write nova.conf.
_BOTH = {
    "keystone_authtoken.service_type": "compute",
    "oslo_messaging_rabbit.rabbit_quorum_queue": "true",
    "oslo_messaging_rabbit.rabbit_transient_quorum_queue": "true",
    "oslo_messaging_rabbit.use_queue_manager": "true",
    "scheduler.max_attempts": "10",
    "service_user.send_service_user_token": "true",
    "upgrade_levels.compute": "auto",
}
_KOLLA = {
    "DEFAULT.allow_resize_to_same_host": "true",
    "api_database.connection_recycle_time": "10",
    "api_database.max_pool_size": "1",
    "database.connection_recycle_time": "10",
    "database.max_overflow": "1000",
    "database.max_pool_size": "1",
    "oslo_messaging_rabbit.rabbit_qos_prefetch_count": "50",
    "oslo_messaging_rabbit.rabbit_stream_fanout": "true",
    "placement.valid_interfaces": "internal",
    # kolla-ansible sets this if there are several cells. It then also turns off the
    # hosts' late check of group policies, as every full sandbox does.
    "filter_scheduler.track_instance_changes": "false",
}
_HELM = {"keystone_authtoken.service_token_roles_required": "true"}

SETTINGS = {**_BOTH, **_KOLLA, **_HELM, "api.max_limit": str(MAX_LIMIT)}

# Where oslo.messaging's queue manager counts each node's queues. No option moves it.
_COUNTERS = Path("/dev/shm")


def old_hosts(shape: Shape) -> list[str]:
    """The hosts whose hypervisor has not been upgraded yet: the last quarter."""
    return shape.hosts[len(shape.hosts) * 3 // 4 :]


def node_name(paths: SandboxPaths, node: str) -> str:
    """A node's name for the queue manager, which no other sandbox has."""
    digest = hashlib.sha256(bytes(paths.root)).hexdigest()[:16]
    return f"nova-holistic-{digest}-{node}"


def queue_counters(paths: SandboxPaths) -> list[Path]:
    """Return the counters' files, and nova-holistic-api's lock files for them."""
    return list(_COUNTERS.glob(f"*{node_name(paths, '')}*"))


def delete_queue_counters(paths: SandboxPaths) -> None:
    for path in queue_counters(paths):
        # The file may be another user's, if their sandbox once died in this directory.
        with contextlib.suppress(FileNotFoundError, PermissionError):
            path.unlink()
