#!/bin/sh
# Boots six brokers, dealt to three parts that share no rack.
# usage: IMAGE=debian FLAVOR=m1.large NETWORK=private boot.sh
set -eu

group=$(openstack server group create --policy anti-affinity kafka -f value -c id)
openstack server create --image "$IMAGE" --flavor "$FLAVOR" --network "$NETWORK" \
    --min 6 --max 6 --hint group="$group" \
    --hint holistic:rack=partition --hint holistic:partitions=3 broker
