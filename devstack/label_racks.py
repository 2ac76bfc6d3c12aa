"""Put compute hosts that have no rack into racks, as the admin of OS_CLOUD.

A host that has a rack keeps it, so run this again whenever a node has joined.
"""

import argparse
import json
import sys
import tempfile
import time
from collections import Counter

import openstack

from nova_holistic.cli import main as cli

WAIT_SECONDS = 300


def parse_racks(words):
    """``["r1=a,b", "r2"]`` is ``{"r1": ["a", "b"], "r2": []}``."""
    racks = {}
    for word in words:
        name, equals, hosts = word.partition("=")
        listed = hosts.split(",") if equals else []
        if not name or "," in name or not all(listed):
            raise ValueError(f"{word!r} is not NAME or NAME=HOST,HOST")
        racks.setdefault(name, []).extend(listed)
    named = Counter(host for hosts in racks.values() for host in hosts)
    if twice := [host for host, count in named.items() if count > 1]:
        raise ValueError(f"named more than once: {', '.join(twice)}")
    return racks


def deal(racks, hosts, labelled):
    """Choose a rack for each host that ``labelled`` (host to rack) lacks."""
    named = {host: rack for rack, listed in racks.items() for host in listed}
    open_racks = [rack for rack, listed in racks.items() if not listed]
    sizes = Counter(labelled.values())
    chosen = {}
    for host in sorted(set(hosts) - labelled.keys()):
        emptiest = min(open_racks, key=lambda name: sizes[name], default=None)
        if rack := named.get(host, emptiest):
            chosen[host] = rack
            sizes[rack] += 1
    return chosen


def wait_for_hosts(compute, count):
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        hosts = [service.host for service in compute.services(binary="nova-compute")]
        if len(hosts) >= count:
            return hosts
        if time.monotonic() >= deadline:
            sys.exit(f"Only {len(hosts)} of {count} compute hosts have registered.")
        time.sleep(2)


def sync(racks_by_host):
    """Run ``nova-holistic topology sync`` on this list, and return its exit status."""
    hosts = [{"host": host, "rack": rack} for host, rack in racks_by_host.items()]
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        print(json.dumps(hosts), file=file, flush=True)
        return cli.main(["topology", "sync", file.name])


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "racks",
        nargs="+",
        metavar="RACK[=HOST,...]",
        help="hosts that no rack names are dealt to the racks that name none",
    )
    parser.add_argument(
        "--wait-for",
        type=int,
        default=0,
        metavar="N",
        help="first wait until N compute hosts have registered",
    )
    arguments = parser.parse_args(argv)
    try:
        racks = parse_racks(arguments.racks)
    except ValueError as error:
        parser.error(str(error))

    compute = openstack.connect().compute
    hosts = wait_for_hosts(compute, arguments.wait_for)
    labelled = {
        host: rack
        for aggregate in compute.aggregates()
        if (rack := (aggregate.metadata or {}).get("rack"))
        for host in aggregate.hosts or ()
    }
    if chosen := deal(racks, hosts, labelled):
        labelled |= chosen
        if status := sync(labelled):
            sys.exit(status)
    for host in sorted(set(hosts).union(*racks.values())):
        missing = "no rack" if host in hosts else "not registered yet"
        print(f"{host}: {labelled.get(host, missing)}")


if __name__ == "__main__":
    main()
