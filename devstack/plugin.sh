# shellcheck shell=bash
# DevStack sources this file once for each phase, as: plugin.sh MODE [PHASE]
#
# DevStack has no variable for the scheduler's command, so a systemd drop-in replaces
# it. n-sch stays enabled, and keeps its credentials, journal, stop and reload.

NOVA_HOLISTIC_DIR=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
NOVA_HOLISTIC_DROP_IN=$SYSTEMD_DIR/devstack@n-sch.service.d/nova-holistic.conf

function install_nova_holistic {
    local venv=${PIP_VIRTUAL_ENV:-}
    if [[ ${USE_VENV:-} == True ]]; then
        venv=${PROJECT_VENV["nova"]}
    fi
    # Nova's checkout is named too, so that pip fails on a version that this package
    # does not support, instead of replacing it with a release.
    PIP_VIRTUAL_ENV=$venv pip_install -e "$NOVA_DIR" -e "$NOVA_HOLISTIC_DIR"
}

function configure_nova_holistic {
    iniset "$NOVA_CONF" scheduler driver "$NOVA_HOLISTIC_DRIVER"
    iniset "$NOVA_CONF" holistic topology_levels "$NOVA_HOLISTIC_TOPOLOGY_LEVELS"
    if [[ -n $NOVA_HOLISTIC_COORDINATION_URL ]]; then
        iniset "$NOVA_CONF" coordination backend_url "$NOVA_HOLISTIC_COORDINATION_URL"
    fi
}

function nova_holistic_api_url {
    echo "http://$SERVICE_HOST:$NOVA_HOLISTIC_API_PORT"
}

function configure_nova_holistic_api {
    local secret=${NOVA_HOLISTIC_LOCALITY_SECRET:-$(generate_hex_string 32)}
    iniset "$NOVA_CONF" holistic_api locality_secret "$secret"
    iniset "$NOVA_CONF" holistic_api bind_host "$(ipv6_unquote "$SERVICE_LISTEN_ADDRESS")"
    iniset "$NOVA_CONF" holistic_api bind_port "$NOVA_HOLISTIC_API_PORT"
    iniset "$NOVA_CONF" api vendordata_providers StaticJSON,DynamicJSON
    iniset "$NOVA_CONF" api vendordata_dynamic_targets \
        "holistic@$(nova_holistic_api_url)/v1/vendordata"
    configure_keystone_authtoken_middleware "$NOVA_CONF" nova vendordata_dynamic_auth
}

function start_nova_holistic_api {
    get_or_create_service holistic holistic "Placement by server group"
    get_or_create_endpoint holistic "$REGION_NAME" "$(nova_holistic_api_url)"
    run_process n-holistic "$NOVA_BIN_DIR/nova-holistic-api --config-file $NOVA_CONF"
}

# DevStack reloads systemd when it writes the unit itself, later.
function add_nova_holistic_drop_in {
    sudo mkdir -p "$(dirname "$NOVA_HOLISTIC_DROP_IN")"
    sudo tee "$NOVA_HOLISTIC_DROP_IN" >/dev/null <<END
[Service]
ExecStart=
ExecStart=$NOVA_BIN_DIR/nova-scheduler-holistic --config-file $NOVA_CONF
END
}

function remove_nova_holistic_drop_in {
    if [[ -e $NOVA_HOLISTIC_DROP_IN ]]; then
        sudo rm "$NOVA_HOLISTIC_DROP_IN"
        sudo rmdir --ignore-fail-on-non-empty "$(dirname "$NOVA_HOLISTIC_DROP_IN")"
        $SYSTEMCTL daemon-reload
    fi
}

function label_nova_holistic_racks {
    local racks expected=0
    read -ra racks <<<"${NOVA_HOLISTIC_RACKS//$'\n'/ }"
    if [[ ${#racks[@]} == 0 ]]; then
        return
    fi
    # DevStack waits for only the first of its fake hosts.
    if [[ $VIRT_DRIVER == fake ]] && is_service_enabled n-cpu; then
        expected=$NUMBER_FAKE_NOVA_COMPUTE
    fi
    "$PYTHON" "$NOVA_HOLISTIC_DIR/devstack/label_racks.py" \
        --wait-for "$expected" "${racks[@]}"
}

case "$1/${2:-}" in
    stack/install)
        # nova-api loads the package too, to check holistic: extra specs.
        if is_service_enabled n-sch n-api; then
            echo_summary "Installing nova-holistic"
            install_nova_holistic
        fi
        ;;
    stack/post-config)
        if is_service_enabled n-sch n-api; then
            configure_nova_holistic
        fi
        if is_service_enabled n-sch; then
            add_nova_holistic_drop_in
        fi
        if is_service_enabled n-holistic; then
            configure_nova_holistic_api
        fi
        ;;
    stack/extra)
        if is_service_enabled n-holistic; then
            start_nova_holistic_api
        fi
        ;;
    stack/test-config)
        # The first phase after DevStack has waited for its hosts and mapped them.
        if is_service_enabled n-sch; then
            echo_summary "Labelling racks for nova-holistic"
            label_nova_holistic_racks
        fi
        ;;
    unstack/* | clean/*)
        if is_service_enabled n-holistic; then
            stop_process n-holistic
        fi
        remove_nova_holistic_drop_in
        ;;
esac
