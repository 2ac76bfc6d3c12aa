"""Matching settings for a sandbox and for Tempest."""

import configparser

from nova_holistic.sandbox.client import IMAGE_ID
from nova_holistic.sandbox.shape import Shape

SHAPE = Shape(racks=2, hosts_per_rack=2)

# Nova's defaults, and the two without which Tempest skips its hint tests.
FILTERS = (
    "ComputeFilter,ComputeCapabilitiesFilter,ImagePropertiesFilter,"
    "ServerGroupAntiAffinityFilter,ServerGroupAffinityFilter,"
    "SameHostFilter,DifferentHostFilter"
)

# Placements that are not boots: one test unshelves its server twice.
MOVES = 2

NOVA_SETTINGS = {"filter_scheduler.enabled_filters": FILTERS}


def write(path, admin):
    """Write tempest.conf, given the admin's ``OS_*`` variables."""
    conf = configparser.ConfigParser(interpolation=None)
    conf.read_dict(
        {
            "DEFAULT": {"log_dir": path.parent, "log_file": "tempest.log"},
            "oslo_concurrency": {"lock_path": path.parent},
            "auth": {
                "admin_username": admin["OS_USERNAME"],
                "admin_password": admin["OS_PASSWORD"],
                "admin_project_name": admin["OS_PROJECT_NAME"],
                "admin_domain_name": admin["OS_USER_DOMAIN_NAME"],
                # The sandbox has no networks and no guests to log in to.
                "create_isolated_networks": False,
            },
            "validation": {"run_validation": False},
            "identity": {
                "uri_v3": admin["OS_AUTH_URL"],
                "region": admin["OS_REGION_NAME"],
            },
            "service_available": {"neutron": True, "cinder": False, "swift": False},
            "compute": {
                "image_ref": IMAGE_ID,
                "image_ref_alt": IMAGE_ID,
                "flavor_ref": "small",
                "flavor_ref_alt": "medium",
                "min_compute_nodes": len(SHAPE.hosts),
                "max_microversion": "latest",
            },
            "compute-feature-enabled": {"scheduler_enabled_filters": FILTERS},
        }
    )
    with path.open("w") as file:
        conf.write(file)
