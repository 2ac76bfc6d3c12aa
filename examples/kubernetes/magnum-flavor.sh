#!/bin/sh
# A flavor for "openstack coe cluster create --master-flavor k8s.control".
set -eu

openstack flavor create --vcpus 4 --ram 8192 --disk 40 \
    --property holistic:rack=spread --property holistic:rack:min_domains=3 k8s.control
