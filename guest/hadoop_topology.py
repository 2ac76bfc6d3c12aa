#!/usr/bin/env python3
"""Hadoop's net.topology.script.file.name, for a cluster in one server group.

Prints /ZONE/RACK for each address or host name that it is given. These may be set:

HOLISTIC_VENDORDATA  URL or file of vendor_data2.json (default: metadata service)
HOLISTIC_LEVELS      the levels of the path (default: zone,rack)
"""

import json
import os
import sys
import urllib.request

METADATA = "http://169.254.169.254/openstack/latest/vendor_data2.json"


def read_members(source):
    if "://" not in source:
        with open(source, "rb") as file:
            return json.load(file)["holistic"]["members"]
    # No proxy can reach the metadata service.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(source, timeout=20) as reply:
        return json.load(reply)["holistic"]["members"]


def path(locality, levels):
    """Hadoop wants every path equally deep."""
    return "".join(f"/{locality.get(level) or 'default-' + level}" for level in levels)


def main(names):
    levels = os.environ.get("HOLISTIC_LEVELS", "zone,rack").replace(",", " ").split()
    source = os.environ.get("HOLISTIC_VENDORDATA", METADATA)
    try:
        members = read_members(source)
    except (OSError, ValueError, KeyError, TypeError) as error:
        # Hadoop would remember a guess for good.
        sys.exit(f"No locality in {source}: {error!r}")
    known = {
        name.lower(): member["locality"]
        for member in members
        for name in (member["hostname"], *member["addresses"])
        if name
    }
    for name in map(str.lower, names):
        print(path(known.get(name) or known.get(name.partition(".")[0]) or {}, levels))


if __name__ == "__main__":
    main(sys.argv[1:])
