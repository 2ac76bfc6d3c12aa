"""A sandbox with real Neutron, as these tests use it."""

import itertools
import time
from collections import Counter

from nova_holistic.sandbox import networks
from nova_holistic.sandbox.full.control import FullSandbox
from tests.e2e.harness import BASE_SETTINGS, SHAPE, Cloud

SETTINGS = BASE_SETTINGS | {
    # A build that failed in one test must not steer the next.
    "filter_scheduler.build_failure_weight_multiplier": "0",
}
#: Nova's own scheduler, with the best that it can do for routed networks.
STOCK = {
    "scheduler.driver": "filter_scheduler",
    "scheduler.query_placement_for_routed_network_aggregates": "true",
}


def on(*network_ids):
    """``cloud.boot(**on(network))`` boots with a new port on each network."""
    return {"networks": [{"uuid": each} for each in network_ids]}


def through(*ports):
    """``cloud.boot(**through(port))`` boots with these ports."""
    return {"networks": [{"port": port["id"]} for port in ports]}


class NeutronCloud(Cloud):
    """What a method creates lasts until the test ends."""

    def __init__(self, sandbox, settings):
        """``settings`` are those that the schedulers run with, or None if unknown."""
        super().__init__(sandbox)
        self._settings = settings
        self._numbers = itertools.count(1)
        ids = {x["name"]: x["id"] for x in networks.listed(self.admin, "networks")}
        #: The sandbox's own networks. ``routed`` has 1,021 addresses in each rack.
        self.plain, self.routed = ids[networks.PLAIN], ids[networks.ROUTED]

    @property
    def _logs(self):
        if isinstance(self.sandbox, FullSandbox):
            return [*self.sandbox.scheduler_logs, self.sandbox.conductor_log]
        return super()._logs

    def configure(self, settings):
        """Restart the schedulers with these options, unless they have them."""
        if settings != self._settings:
            self._settings = None
            if isinstance(self.sandbox, FullSandbox):
                self.sandbox.restart_schedulers(SETTINGS | settings)
            else:
                self.sandbox.restart_nova(SETTINGS | settings)
            self._settings = settings
        self._start_log()

    def clean(self):
        super().clean()
        assert not networks.listed(self.admin, "ports"), "a port has leaked"

    def providers(self):
        """The hosts' own providers, without Neutron's."""
        return [each for each in super().providers() if each["name"] in SHAPE.hosts]

    def create(self, kind, user=None, **fields):
        """Create a Neutron resource, such as a "router", as the demo user."""
        made = networks.create(user or self.demo, kind, **fields)
        path = f"/v2.0/{kind.replace('_', '-')}s/{made['id']}"
        self.undo.callback(self._delete, path)
        return made

    def routed_network(self, **free):
        """``routed_network(r1=1, r2=4)`` has so many free addresses in those racks.

        Returns the id of the network, which is shared and named ``routed-N``.
        """
        number = next(self._numbers)
        prefixes = {rack: f"10.{number % 128}.{n}" for n, rack in enumerate(free)}
        subnets = {
            rack: {
                "cidr": f"{prefix}.0/24",
                # Neutron would reserve all of a pool of one, which Placement refuses.
                "enable_dhcp": False,
                "allocation_pools": [
                    {"start": f"{prefix}.2", "end": f"{prefix}.{1 + (free[rack] or 1)}"}
                ],
            }
            for rack, prefix in prefixes.items()
        }
        network = networks.create_routed(self.admin, f"routed-{number}", subnets)
        self.undo.callback(self._delete_routed, network)
        networks.wait_for_segments(self.admin, network)
        # A pool cannot be empty, so a full segment has one address and a port on it.
        # With another owner, Neutron would again try to reserve the whole inventory.
        for rack in (rack for rack in free if not free[rack]):
            self.port(network, rack=rack, user=self.admin, device_owner="network:dhcp")
        return network

    def port(self, network, rack=None, kbps=None, user=None, **fields):
        """Create a port. On a routed network it has no address without ``rack``.

        ``kbps`` guarantees that much egress bandwidth.
        """
        if rack:
            fields["fixed_ips"] = [{"subnet_id": self.subnets(network)[rack]["id"]}]
        if kbps:
            fields["qos_policy_id"] = self.bandwidth_policy(kbps)
        return self.create("port", user, network_id=network, **fields)

    def bandwidth_policy(self, egress=0, ingress=0):
        """Return the id of a shared QoS policy that guarantees these kbit/s."""
        post = self.admin.network.post
        policy = {"name": f"bandwidth-{next(self._numbers)}", "shared": True}
        key = post("/v2.0/qos/policies", json={"policy": policy}).json()["policy"]["id"]
        path = f"/v2.0/qos/policies/{key}"
        self.undo.callback(self._delete, path)
        for direction, kbps in (("egress", egress), ("ingress", ingress)):
            if kbps:
                rule = {"direction": direction, "min_kbps": kbps}
                body = {"minimum_bandwidth_rule": rule}
                post(f"{path}/minimum_bandwidth_rules", json=body)
        return key

    def segments(self, network):
        """The id of the network's segment in each rack."""
        return {
            each["physical_network"].removeprefix(networks.physnet("")): each["id"]
            for each in networks.listed(self.admin, "segments", network_id=network)
        }

    def subnets(self, network):
        """The routed network's subnet in each rack."""
        racks = {segment: rack for rack, segment in self.segments(network).items()}
        found = networks.listed(self.admin, "subnets", network_id=network)
        return {racks[subnet["segment_id"]]: subnet for subnet in found}

    def free(self, network):
        """The routed network's free addresses in each rack, as Neutron counts them."""
        reply = self.admin.network.get(f"/v2.0/network-ip-availabilities/{network}")
        counts = reply.json()["network_ip_availability"]["subnet_ip_availability"]
        free = {x["subnet_id"]: x["total_ips"] - x["used_ips"] for x in counts}
        return {rack: free[x["id"]] for rack, x in self.subnets(network).items()}

    def ports(self, server):
        return networks.listed(self.admin, "ports", device_id=server["id"])

    def address_racks(self, servers, network):
        """How many addresses these servers have from each rack's segment."""
        racks = {subnet["id"]: rack for rack, subnet in self.subnets(network).items()}
        ids = {server["id"] for server in servers}
        return Counter(
            racks[address["subnet_id"]]
            for port in networks.listed(self.admin, "ports", network_id=network)
            if port["device_id"] in ids
            for address in port["fixed_ips"]
        )

    def reschedules(self, servers):
        """How many builds these servers began, beyond the first of each."""
        return sum(max(self._builds(server) - 1, 0) for server in servers)

    def _builds(self, server):
        path = f"/servers/{server['id']}/os-instance-actions"
        actions = self.admin.compute.get(path).json()["instanceActions"]
        (request,) = (x["request_id"] for x in actions if x["action"] == "create")
        action = self.admin.compute.get(f"{path}/{request}").json()["instanceAction"]
        events = [each["event"] for each in action["events"]]
        return events.count("compute__do_build_and_run_instance")

    def _delete(self, path):
        reply = self.admin.network.delete(path, raise_exc=False)
        assert reply.status_code in (204, 404), reply.text

    def _delete_routed(self, network):
        segments = self.segments(network).values()
        self._delete(f"/v2.0/networks/{network}")
        # Neutron deletes each segment's aggregate and provider in the background.
        deadline = time.monotonic() + 120
        for segment in segments:
            path = f"/resource_providers/{segment}"
            while self.admin.placement.get(path, raise_exc=False).ok:
                assert time.monotonic() < deadline, "a segment's provider has stayed"
                time.sleep(0.1)
