#!/bin/sh
# Usage: give-rules.sh FILE
# Each line of FILE has a server group's id, and then its rules. A group of your own
# project may be given by its name.
set -eu

# Read first, so that a missing file is an error and not an empty list.
lines=$(tr -d '\r' <"$1")
printf '%s\n' "$lines" | grep -v -e '^ *#' -e '^ *$' | while read -r group rules; do
    set --
    for rule in $rules; do
        set -- "$@" --rule "$rule"
    done
    openstack holistic group set "$group" "$@"
done
