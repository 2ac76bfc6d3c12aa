"""Put compute hosts that have no rack into racks, as the admin of OS_CLOUD.

A host that has a rack keeps it, so run this again whenever a node has joined.
"""

import argparse
import sys
import time
from collections import Counter

import openstack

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


def label(compute, racks, hosts):
    """Add hosts to the racks' aggregates, and return every host's rack."""
    existing = list(compute.aggregates())
    by_name = {aggregate.name: aggregate for aggregate in existing}
    by_rack, labelled = {}, {}
    for aggregate in existing:
        if rack := (aggregate.metadata or {}).get("rack"):
            by_rack[rack] = aggregate
            labelled |= dict.fromkeys(aggregate.hosts or (), rack)
    for host, rack in deal(racks, hosts, labelled).items():
        if rack not in by_rack:
            name = f"rack-{rack}"
            # An interrupted run may have left the aggregate without its property.
            by_rack[rack] = by_name.get(name) or compute.create_aggregate(name=name)
            compute.set_aggregate_metadata(by_rack[rack], {"rack": rack})
        compute.add_host_to_aggregate(by_rack[rack], host)
        labelled[host] = rack
    return labelled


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
    labelled = label(compute, racks, hosts)
    for host in sorted(set(hosts).union(*racks.values())):
        missing = "no rack" if host in hosts else "not registered yet"
        print(f"{host}: {labelled.get(host, missing)}")


if __name__ == "__main__":
    main()
