"""Heat, Cinder and Neutron, which a full sandbox runs on request."""

import json
import socket
from collections.abc import Mapping

from nova_holistic.sandbox import accounts, config
from nova_holistic.sandbox.full import rabbitmq
from nova_holistic.sandbox.launch import Launcher
from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.state import State

BACK_ENDS = ("store1", "store2", "store3")
#: This back end is in a cluster, as active-active ones are. Its pools take the
#: cluster's name.
CLUSTERED = {"store2": "cluster@store2"}
#: The back end whose default pool is thin, with a ratio of ``auto``.
_THIN = "store1"
POOL_GB = 1000

#: For each back end, the capabilities that label each of its pools, by name.
Pools = Mapping[str, Mapping[str, Mapping[str, str]]]

_DRIVER = "nova_holistic.sandbox.services.back_end.Driver"
_HOST_MANAGER = "nova_holistic.patterns.cinder_pools.HostManager"
_FILTERS = "AvailabilityZoneFilter,CapacityFilter,CapabilitiesFilter,HolisticFilter"


def start(
    launcher: Launcher,
    paths: SandboxPaths,
    state: State,
    sockets: Mapping[str, socket.socket],
    pools: Pools | None = None,
) -> None:
    """Without ``pools``, each back end is one pool, in one of the first racks."""
    if "heat" in state.extras:
        config.write(paths.conf("heat"), _heat(paths, state))
        paths.guests.mkdir()
        launcher.start_service("guests")
    if "cinder" in state.extras:
        config.write(paths.conf("cinder"), _cinder(paths, state, pools or {}))
    for name in state.extras:
        launcher.start_service(name, [sockets[name]])


def _common(name: str, paths: SandboxPaths, state: State) -> config.Settings:
    return {
        "DEFAULT.host": name,
        "DEFAULT.transport_url": rabbitmq.url(state),
        "database.connection": state.database_url(name),
        "oslo_concurrency.lock_path": str(paths.data / "locks"),
        **config.token_check(state),
    }


def _heat(paths: SandboxPaths, state: State) -> config.Settings:
    trustee = config.credentials("trustee", state)
    paste = config.shipped_file("openstack-heat", "api-paste.ini")
    return {
        **_common("heat", paths, state),
        "DEFAULT.auth_encryption_key": state.password,
        "DEFAULT.region_name_for_services": accounts.REGION,
        "DEFAULT.stack_user_domain_id": accounts.STACK_DOMAIN,
        "DEFAULT.stack_domain_admin": accounts.STACK_ADMIN,
        "DEFAULT.stack_domain_admin_password": state.password,
        "DEFAULT.plugin_dirs": str(paths.etc / "none"),
        "DEFAULT.environment_dir": str(paths.etc / "none"),
        # Each try at a server that cannot be placed would take longer than the last.
        "DEFAULT.action_retry_limit": "1",
        # Heat writes it into a server's data by default. Nothing here calls it.
        "DEFAULT.heat_metadata_server_url": state.url("heat"),
        "clients_keystone.auth_uri": state.url("keystone"),
        "paste_deploy.api_paste_config": str(paste),
        # A trust has its own scope.
        **{
            k: v for k, v in trustee.items() if "project" not in k and "region" not in k
        },
    }


def _cinder(paths: SandboxPaths, state: State, pools: Pools) -> config.Settings:
    shape = state.shape
    zone_of = {host: z for z, hosts in shape.zone_hosts.items() for host in hosts}
    racks = [(rack, zone_of[hosts[0]]) for rack, hosts in shape.rack_hosts.items()]
    settings = {
        **_common("cinder", paths, state),
        "DEFAULT.my_ip": "127.0.0.1",
        "DEFAULT.state_path": str(paths.data),
        "DEFAULT.api_paste_config": str(config.shipped_file("cinder", "api-paste.ini")),
        "DEFAULT.enabled_backends": ",".join(BACK_ENDS),
        "DEFAULT.default_availability_zone": racks[0][1],
        "DEFAULT.scheduler_default_filters": _FILTERS,
        "DEFAULT.scheduler_host_manager": _HOST_MANAGER,
        "DEFAULT.scheduler_driver_init_wait_time": "1",
        "DEFAULT.report_interval": "0",
        "DEFAULT.service_down_time": config.TEN_YEARS,
        "DEFAULT.use_default_quota_class": "false",
        "DEFAULT.quota_volumes": "-1",
        "DEFAULT.quota_gigabytes": "-1",
        "holistic.volume_secret": state.password,
        **config.credentials("nova", state),
        **config.credentials("service_user", state),
    }
    for nth, name in enumerate(BACK_ENDS):
        rack, zone = racks[nth % len(racks)]
        default = {"thin_provisioning_support": name == _THIN}
        settings |= {
            f"{name}.volume_driver": _DRIVER,
            f"{name}.backend_availability_zone": zone,
            f"{name}.extra_capabilities": json.dumps({} if pools else {"rack": rack}),
            f"{name}.sandbox_pools": json.dumps(pools.get(name, {"pool": default})),
        }
    return settings
