"""Runs Octavia's own compute tasks, without its database and its network tasks.

usage: python octavia_worker.py CONFIGURATION_FILE... STEP

The step is a JSON list, of a function's name and its arguments. Its result is printed.
Octavia's options are global, so it needs a process of its own.
"""

import json
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

from octavia.common import config, exceptions
from octavia.controller.worker.v2.flows.load_balancer_flows import LoadBalancerFlows
from octavia.controller.worker.v2.tasks import compute_tasks
from oslo_config import cfg


def create():
    """Create a load balancer's group, if Octavia's flow does, and its amphorae."""
    topology = cfg.CONF.controller_worker.loadbalancer_topology
    tasks = list(_tasks(LoadBalancerFlows().get_create_load_balancer_flow(topology)))
    group = None
    for task in tasks:
        if isinstance(task, compute_tasks.NovaServerGroupCreate):
            group = task.execute(str(uuid.uuid4()))
    count = sum(isinstance(task, compute_tasks.ComputeCreate) for task in tasks)
    with ThreadPoolExecutor(count) as pool:
        return group, list(pool.map(_boot, [group] * count))


def fail_over(group, failed):
    """In the order of Octavia's flow: build the new amphora, then delete the old."""
    new = _boot(group)
    compute_tasks.ComputeDelete().execute({"compute_id": failed})
    return new


def _tasks(flow):
    for item in flow:
        yield from _tasks(item) if hasattr(item, "iter_nodes") else [item]


def _boot(group):
    amphora = str(uuid.uuid4())
    server = compute_tasks.ComputeCreate().execute(amphora, group)
    while True:
        try:
            compute_tasks.ComputeWait().execute(server, amphora, None)
        except exceptions.ComputeWaitTimeoutException:
            continue
        return server


if __name__ == "__main__":
    config.init([f"--config-file={path}" for path in sys.argv[1:-1]])
    name, *arguments = json.loads(sys.argv[-1])
    print(json.dumps({"create": create, "fail_over": fail_over}[name](*arguments)))
