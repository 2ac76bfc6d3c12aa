#!/usr/bin/env python3
"""Prints this guest's part, given its vendor_data2.json on standard input."""

import json
import sys

part = json.load(sys.stdin).get("holistic", {}).get("partition")
if not part:
    # A guess would be written into the service's configuration for good.
    sys.exit("The vendordata names no part. Try again, or check the group's rules.")
print(part)
