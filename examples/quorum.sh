#!/bin/sh
# Boots a quorum that survives the loss of any one rack.
# usage: IMAGE=debian FLAVOR=m1.small NETWORK=private quorum.sh etcd 3
set -eu
name=$1 members=$2

group=$(openstack server group create --policy anti-affinity "$name" -f value -c id)
openstack server create --image "$IMAGE" --flavor "$FLAVOR" --network "$NETWORK" \
    --min "$members" --max "$members" --hint group="$group" \
    --hint holistic:rack=spread --hint holistic:rack:min_domains=3 "$name"
