"""What the ``openstack`` client looks for in a plugin."""

import argparse
from typing import Any

from nova_holistic.wire import SERVICE_TYPE

API_NAME = "holistic"
API_VERSION_OPTION = "os_holistic_api_version"
DEFAULT_API_VERSION = "1"
API_VERSIONS = (DEFAULT_API_VERSION,)


def make_client(instance: Any) -> Any:
    from nova_holistic.live.service import Service

    return Service("nova-holistic-api", instance.sdk_connection.config, SERVICE_TYPE)


def build_option_parser(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    return parser
