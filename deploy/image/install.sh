#!/bin/sh
# Install into the environment of an image's nova-scheduler, and take that name.
# Usage: install.sh SOURCE [PACKAGE...]
set -eu

if ! scheduler=$(command -v nova-scheduler); then
    echo "There is no nova-scheduler on PATH: the base must be a Nova image." >&2
    exit 1
fi
python=$(dirname "$scheduler")/python3
pins=$(mktemp)
trap 'rm -f "$pins"' EXIT

# With what is there pinned, an unsupported Nova fails the build. Otherwise pip would
# replace it, and the scheduler would differ from the rest of the cloud.
"$python" -m pip list --local --format=freeze --exclude nova-holistic >"$pins"
"$python" -m pip install --no-cache-dir --constraint "$pins" "$@"

# Neither kolla-ansible nor openstack-helm lets the command be set.
ln -sf nova-scheduler-holistic "$scheduler"
