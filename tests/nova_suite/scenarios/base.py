"""Racks, groups and hints on top of Nova's functional fixtures."""

from collections import Counter, defaultdict

from nova import context, objects
from nova.tests import fixtures as nova_fixtures
from nova.tests.functional import integrated_helpers
from oslo_config import cfg
from oslo_utils import uuidutils

IMAGE = "155d900f-4e14-4e4c-a73d-069cbf4541e6"
SMALL = {"VCPU": 1, "MEMORY_MB": 512, "DISK_GB": 1}

# The conductor refuses a soft policy whose weigher is missing. The last keeps a resize
# in its cell.
_WEIGHERS = [
    "nova.scheduler.weights.affinity.ServerGroupSoftAffinityWeigher",
    "nova.scheduler.weights.affinity.ServerGroupSoftAntiAffinityWeigher",
    "nova.scheduler.weights.cross_cell.CrossCellWeigher",
]


def host_of(server):
    return server["OS-EXT-SRV-ATTR:host"]


def node_of(server):
    return server["OS-EXT-SRV-ATTR:hypervisor_hostname"]


def hosts_of(servers):
    return sorted(map(host_of, servers))


def racks_of(servers):
    return Counter(host_of(server)[0] for server in servers)


def _members(group):
    # The API cannot show a group while a member's cell is down.
    admin = context.get_admin_context()
    return set(objects.InstanceGroup.get_by_uuid(admin, group).members)


class Racks:
    """A mixin. The first letter of a host's name is its rack."""

    def weigh_in_order_of_start(self):
        """Call before the scheduler starts."""
        # Filled in as hosts start. Nova's fixture would replace an empty one.
        self._weights = {"": 0}
        self.useFixture(nova_fixtures.HostNameWeigherFixture(self._weights))
        weighers = [*cfg.CONF.filter_scheduler.weight_classes, *_WEIGHERS]
        self.flags(weight_classes=weighers, group="filter_scheduler")
        self._racks = {}

    def put_in_rack(self, host):
        self._weights[host] = 100 - len(self._weights)
        rack = host[0]
        if rack not in self._racks:
            self._racks[rack] = self._create_aggregate(rack)
            label = {"set_metadata": {"metadata": {"rack": rack}}}
            self.api.post_aggregate_action(self._racks[rack], label)
        self.api.add_host_to_aggregate(self._racks[rack], host)

    def flavor(self, vcpu=1, disk=1, **extra_specs):
        return self._create_flavor(
            vcpu=vcpu, memory_mb=512, disk=disk, ephemeral=0, extra_spec=extra_specs
        )

    def group(self, policy="soft-affinity"):
        """By default one that, left to Nova, gathers on the best host."""
        return self.api.post_server_groups({"name": policy, "policy": policy})["id"]

    def boot(self, group, rack=None, count=1, status="ACTIVE", **fields):
        """The servers of one request, with ``holistic:rack`` if it is given."""
        hints = {"group": group, **({"holistic:rack": rack} if rack else {})}
        server = {"name": "member", "imageRef": IMAGE, "networks": "none"}
        server |= {"flavorRef": "1", "min_count": count, **fields}
        body = {"server": server, "os:scheduler_hints": hints}
        earlier = _members(group)
        self.api.api_post("/servers", body)
        new = _members(group) - earlier
        self.assertEqual(count, len(new))
        return [self._wait_for_state_change({"id": uuid}, status) for uuid in new]

    def refused(self, *args, **kwargs):
        """The fault of a boot that must fail."""
        return self.boot(*args, status="ERROR", **kwargs)[0]["fault"]["message"]

    def provider(self, name, inventory, parent=None, traits=()):
        uuid = uuidutils.generate_uuid()
        body = {"name": name, "uuid": uuid}
        if parent:
            body["parent_provider_uuid"] = self._get_provider_uuid_by_name(parent)
        self.placement.post("/resource_providers", body=body, version="1.20")
        totals = {name: {"total": total} for name, total in inventory.items()}
        self._update_inventory(
            uuid, {"inventories": totals, "resource_provider_generation": 0}
        )
        for trait in traits:
            if trait.startswith("CUSTOM_"):
                self._create_trait(trait)
        self._set_provider_traits(uuid, list(traits))
        return uuid

    def claims(self):
        """All that Placement holds, by consumer and then by provider's name."""
        claims = defaultdict(dict)
        for provider in self._get_all_providers():
            held = self._get_allocations_by_provider_uuid(provider["uuid"])
            for consumer, allocation in held.items():
                claims[consumer][provider["name"]] = allocation["resources"]
        return dict(claims)

    def assert_only_claims(self, servers, resources=SMALL):
        """Each holds these resources where it runs, and nothing else is held."""
        expected = {server["id"]: {node_of(server): resources} for server in servers}
        self.assertEqual(expected, self.claims())


class Scenario(Racks, integrated_helpers.ProviderUsageBaseTestCase):
    compute_driver = "fake.MediumFakeDriver"

    def setUp(self):
        self.weigh_in_order_of_start()
        super().setUp()
        # So that a host is in its rack, and a server built, when the API answers.
        self.useFixture(nova_fixtures.CastAsCallFixture(self))

    def start(self, *hosts, cell=None):
        """Each host weighs less than those started before it."""
        for host in hosts:
            self._start_compute(host, cell_name=cell)
            self.put_in_rack(host)
