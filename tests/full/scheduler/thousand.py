"""Ask a sandbox's schedulers for 1,000 servers over RPC, as the conductor would.

Booting them would take the better part of an hour. Prints each server's selected node.
"""

import json
import sys
import uuid

from nova_holistic.sandbox.attach import attach
from nova_holistic.sandbox.full.control import FullSandbox

if __name__ == "__main__":
    attach(FullSandbox(sys.argv[1]))
    from nova import conf, context, objects
    from nova.scheduler.rpcapi import SchedulerAPI

    # The option exists once there is a client, and each client reads it.
    SchedulerAPI()
    conf.CONF.set_override("rpc_response_timeout", int(sys.argv[2]))
    admin = context.get_admin_context()
    servers = [str(uuid.uuid4()) for _ in range(1000)]
    flavor = objects.Flavor.get_by_name(admin, "small")
    flavor.extra_specs = {"resources:VCPU": "0", "resources:DISK_GB": "0"}
    flavor.memory_mb = 1
    owner = {"project_id": "project", "user_id": "user"}
    spec = objects.RequestSpec.from_components(
        admin, servers[0], {}, flavor, None, None, {}, None, None, **owner
    )

    selections = SchedulerAPI().select_destinations(admin, spec, servers, True)
    nodes = [selection.compute_node_uuid for (selection,) in selections]
    print(json.dumps(dict(zip(servers, nodes, strict=True))))
