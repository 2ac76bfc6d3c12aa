"""Write the services' configuration files."""

import base64
import re
import secrets
import shutil
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path

from nova_holistic.sandbox import accounts, networks, production
from nova_holistic.sandbox.errors import BadInput, SandboxError
from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.state import State

# "section.option" to its value, or to the values of a multi-valued option.
Settings = Mapping[str, str | Sequence[str]]

TEN_YEARS = str(10 * 365 * 24 * 3600)

QUOTAS = ("instances", "cores", "ram", "server_groups", "server_group_members")

_NEUTRON_QUOTAS = (
    *("network", "subnet", "port", "router", "floatingip"),
    *("security_group", "security_group_rule"),
)

# Where a sandbox departs from Nova's defaults, unless it is to be like production.
LENIENT: Settings = {
    # A build that a test fails on purpose must not affect later placements.
    "filter_scheduler.build_failure_weight_multiplier": "0",
    **{f"quota.{name}": "-1" for name in QUOTAS},
}

COMMON: Settings = {"DEFAULT.use_stderr": "true"}


def check(settings: Settings) -> None:
    for key, values in settings.items():
        if not re.fullmatch(r"[\w:-]+\.[\w-]+", key):
            raise BadInput(f"{key!r} is not of the form SECTION.OPTION")
        if any(re.search(r"[\r\n]", value) for value in _as_list(values)):
            raise BadInput(f"the value of {key} must be on one line")


def write_all(paths: SandboxPaths, state: State, settings: Settings) -> None:
    write(paths.conf("keystone"), _keystone(paths))
    write(paths.conf("glance"), _glance(paths, state))
    write(paths.conf("placement"), _placement(state))
    write_nova(paths, state, settings)
    if "neutron" in state.extras:
        write(paths.conf("neutron"), _neutron(paths, state))
    for package, name in (
        ("nova", "api-paste.ini"),
        ("glance", "glance-api-paste.ini"),
    ):
        shutil.copyfile(shipped_file(package, name), paths.etc / name)
    keys = paths.etc / "fernet-keys"
    keys.mkdir(mode=0o700)
    for name in "01":
        (keys / name).write_bytes(base64.urlsafe_b64encode(secrets.token_bytes(32)))


def write_nova(
    paths: SandboxPaths, state: State, *layers: Settings, name: str = "nova"
) -> None:
    write(paths.conf(name), _nova(paths, state), *layers)


def database_url(path: Path) -> str:
    return f"sqlite:///{path}"


def shared_database_url(state: State, name: str) -> str:
    """Return the URL of a database that is in MariaDB only in a full sandbox."""
    return state.database_url(name) if state.lock else f"sqlite:///data/{name}.db"


def _keystone(paths: SandboxPaths) -> Settings:
    keys = str(paths.etc / "fernet-keys")
    return {
        # Database paths are relative, because Alembic fails on an escaped space.
        "database.connection": "sqlite:///data/keystone.db",
        "cache.enabled": "true",
        "cache.backend": "dogpile.cache.memory",
        "credential.key_repository": keys,
        "fernet_receipts.key_repository": keys,
        "fernet_tokens.key_repository": keys,
        # The password is long and random, so a slow hash would add nothing.
        "identity.password_hash_rounds": "4",
        "token.expiration": "86400",
    }


def _glance(paths: SandboxPaths, state: State) -> Settings:
    return {
        "DEFAULT.enabled_backends": "file:file",
        "DEFAULT.enabled_import_methods": "[]",
        "DEFAULT.image_cache_dir": str(paths.data / "image-cache"),
        "database.connection": "sqlite:///data/glance.db",
        "glance_store.default_backend": "file",
        "file.filesystem_store_datadir": str(paths.data / "images"),
        "os_glance_staging_store.filesystem_store_datadir": str(paths.data / "staging"),
        "os_glance_tasks_store.filesystem_store_datadir": str(paths.data / "tasks"),
        "oslo_concurrency.lock_path": str(paths.data / "locks"),
        "paste_deploy.flavor": "keystone",
        "paste_deploy.config_file": str(paths.etc / "glance-api-paste.ini"),
        **token_check(state),
    }


def _placement(state: State) -> Settings:
    return {
        "placement_database.connection": shared_database_url(state, "placement"),
        # A connection for each of the web server's threads.
        "placement_database.max_pool_size": "16",
        **token_check(state),
    }


def _neutron(paths: SandboxPaths, state: State) -> Settings:
    physnets = [networks.COMMON_PHYSNET, *map(networks.physnet, state.shape.rack_hosts)]
    quotas = () if state.is_production else _NEUTRON_QUOTAS
    return {
        "DEFAULT.host": "controller",
        "DEFAULT.state_path": str(paths.data),
        "DEFAULT.api_paste_config": str(shipped_file("neutron", "api-paste.ini")),
        "DEFAULT.core_plugin": "ml2",
        "DEFAULT.service_plugins": "router,segments,qos,placement,trunk",
        "DEFAULT.send_events_interval": "1",
        # No agent listens, and none sends heartbeats. The time is Neutron's limit.
        "DEFAULT.transport_url": "fake:/",
        "DEFAULT.rpc_workers": "0",
        "DEFAULT.dhcp_agent_notification": "false",
        "DEFAULT.agent_down_time": "2147483",
        "database.connection": shared_database_url(state, "neutron"),
        "database.max_pool_size": "16",
        "ml2.type_drivers": "flat,vlan,vxlan",
        "ml2.project_network_types": "vxlan",
        "ml2.mechanism_drivers": "openvswitch",
        "ml2.extension_drivers": "port_security,qos",
        # Tunnels share the bandwidth of this bridge.
        "ml2.tunnelled_network_rp_name": networks.COMMON_BRIDGE,
        "ml2_type_vlan.network_vlan_ranges": ",".join(
            f"{name}:{networks.SEGMENTATION_IDS}" for name in physnets
        ),
        "ml2_type_vxlan.vni_ranges": networks.SEGMENTATION_IDS,
        "oslo_concurrency.lock_path": str(paths.data / "locks"),
        **{f"quotas.quota_{name}": "-1" for name in quotas},
        **token_check(state),
        **credentials("nova", state),
        **credentials("placement", state),
    }


def _nova(paths: SandboxPaths, state: State) -> Settings:
    vendordata = f"{state.url('holistic')}/v1/vendordata"
    return {
        "DEFAULT.host": "controller",
        "DEFAULT.my_ip": "127.0.0.1",
        "DEFAULT.state_path": str(paths.data),
        "DEFAULT.transport_url": "fake:/",
        "DEFAULT.compute_driver": "sandbox.Hypervisor",
        # Idle hosts cost nothing: no periodic tasks and no heartbeats. A host is up
        # until it is forced down.
        "DEFAULT.periodic_enable": "false",
        "DEFAULT.report_interval": "0",
        "DEFAULT.service_down_time": TEN_YEARS,
        "DEFAULT.cpu_allocation_ratio": "1.0",
        "DEFAULT.ram_allocation_ratio": "1.0",
        "DEFAULT.disk_allocation_ratio": "1.0",
        "DEFAULT.reserved_host_memory_mb": "0",
        # These are limits per process, which all the hosts share.
        "DEFAULT.max_concurrent_builds": "4",
        "DEFAULT.max_concurrent_snapshots": "4",
        "DEFAULT.max_concurrent_live_migrations": "4",
        "DEFAULT.cell_worker_thread_pool_size": "20",
        "api.response_validation": "ignore",
        "api.vendordata_providers": "DynamicJSON",
        "api.vendordata_dynamic_targets": f"holistic@{vendordata}",
        "api_database.connection": database_url(paths.database("nova_api")),
        # No agent plugs a port, so Neutron never sends the event that says so.
        "compute.live_migration_wait_for_vif_plug": "false",
        "database.connection": database_url(paths.database("nova_cell1")),
        "holistic_api.locality_secret": state.password,
        "oslo_concurrency.lock_path": str(paths.data / "locks"),
        "vnc.enabled": "false",
        **(production.SETTINGS if state.is_production else LENIENT),
        **token_check(state),
        **credentials("placement", state),
        **credentials("neutron", state),
        **credentials("service_user", state),
        **credentials("vendordata_dynamic_auth", state),
        **(_nova_with_cinder(state) if "cinder" in state.extras else {}),
    }


def _nova_with_cinder(state: State) -> Settings:
    return {
        "holistic.volume_secret": state.password,
        "service_user.send_service_user_token": "true",
        **credentials("cinder", state),
    }


def token_check(state: State) -> Settings:
    return {
        "keystone_authtoken.www_authenticate_uri": state.url("keystone"),
        **credentials("keystone_authtoken", state),
    }


def credentials(section: str, state: State) -> Settings:
    options = {
        "auth_type": "password",
        "auth_url": state.url("keystone"),
        "username": "nova",
        "password": state.password,
        "project_name": "nova",
        "user_domain_id": "default",
        "project_domain_id": "default",
        "region_name": accounts.REGION,
    }
    return {f"{section}.{name}": value for name, value in options.items()}


def write(path: Path, *layers: Settings) -> None:
    """Write an ini file. A later layer replaces an earlier one's option."""
    sections: dict[str, dict[str, list[str]]] = {}
    for layer in (COMMON, *layers):
        for key, values in layer.items():
            section, option = split_key(key)
            sections.setdefault(section, {})[option] = _as_list(values)
    lines = []
    for section, options in sections.items():
        lines.append(f"[{section}]")
        for option, values in options.items():
            lines.extend(f"{option} = {value}" for value in values)
        lines.append("")
    path.write_text("\n".join(lines))


def split_key(key: str) -> tuple[str, str]:
    section, option = key.split(".")
    return "DEFAULT" if section.lower() == "default" else section, option


def _as_list(values: str | Sequence[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


def shipped_file(package: str, name: str) -> Path:
    """Find a file that a package installs under its environment's etc."""
    for file in metadata.files(package) or ():
        if file.name == name and "etc" in file.parts and "tests" not in file.parts:
            return Path(file.locate())
    raise SandboxError(f"{package} was installed without its {name}")
