# shellcheck shell=bash
# What the plugin needs of DevStack, printing each call instead of making it.
# Usage: devstack_stand_in.sh PLUGIN_DIR MODE [PHASE]
set -o errexit -o nounset

declare -A PROJECT_VENV=([nova]=/opt/stack/nova.venv)
export PROJECT_VENV NOVA_DIR=/opt/stack/nova NOVA_BIN_DIR=/opt/stack/data/venv/bin
export NOVA_CONF=/etc/nova/nova.conf SYSTEMCTL="echo systemctl" PYTHON=echo
export SERVICE_HOST=controller SERVICE_LISTEN_ADDRESS=127.0.0.1 REGION_NAME=RegionOne

function iniset { echo "iniset $*"; }
function pip_install { echo "pip_install [$PIP_VIRTUAL_ENV] $*"; }
function echo_summary { echo "$*" >&2; }
function enable_service { ENABLED_SERVICES+=,$1; }
function generate_hex_string { echo "random-$1"; }
function ipv6_unquote { echo "$1"; }
function configure_keystone_authtoken_middleware { echo "credentials $*"; }
function get_or_create_service { echo "service $1 $2"; }
function get_or_create_endpoint { echo "endpoint $*"; }
function run_process { echo "run_process $*"; }
function stop_process { echo "stop_process $*"; }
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
