#!/bin/sh
# Usage: give-rules.sh FILE
# Each line of FILE has a server group's name or id, and then its rules.
set -eu

grep -v -e '^ *#' -e '^ *$' "$1" | tr -d '\r' | while read -r group rules; do
    set --
    for rule in $rules; do
        set -- "$@" --rule "$rule"
    done
    openstack holistic group set "$group" "$@"
done
