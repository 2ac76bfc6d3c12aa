#!/bin/sh
# The amphorae's flavor, which only Octavia's project may use.
# usage: flavor.sh PROJECT
set -eu

openstack flavor create --id amphora --vcpus 1 --ram 1024 --disk 5 \
    --private --project "$1" --property holistic:rack=spread amphora
