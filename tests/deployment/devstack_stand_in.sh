# shellcheck shell=bash
# What the plugin needs of DevStack, printing each call instead of making it.
# Usage: devstack_stand_in.sh PLUGIN_DIR MODE [PHASE]
set -o errexit -o nounset

declare -A PROJECT_VENV=([nova]=/opt/stack/nova.venv)
export PROJECT_VENV NOVA_DIR=/opt/stack/nova NOVA_BIN_DIR=/opt/stack/data/venv/bin
export NOVA_CONF=/etc/nova/nova.conf SYSTEMCTL="echo systemctl" PYTHON=echo

function iniset { echo "iniset $*"; }
function pip_install { echo "pip_install [$PIP_VIRTUAL_ENV] $*"; }
function echo_summary { echo "$*" >&2; }
function sudo { "$@"; }

function is_service_enabled {
    local service
    for service in "$@"; do
        if [[ ,$ENABLED_SERVICES, == *,$service,* ]]; then
            return 0
        fi
    done
    return 1
}

plugin=$1
shift
# shellcheck source=devstack/settings
source "$plugin/settings"
# shellcheck source=devstack/plugin.sh
source "$plugin/plugin.sh" "$@"
