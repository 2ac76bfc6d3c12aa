"""``nova-holistic-api``, and the reading of nova.conf."""

import os
import signal
import sys
from collections.abc import Sequence
from importlib import metadata

from oslo_config import cfg
from oslo_log import log as logging

from nova_holistic import conf as options
from nova_holistic.api import limits
from nova_holistic.conf import runtime
from nova_holistic.model.errors import ConfigurationError

LOG = logging.getLogger(__name__)

#: At cheroot's default of 5, one client's burst makes the kernel drop others' calls.
_BACKLOG = 1024


def configure(arguments: Sequence[str]) -> cfg.ConfigOpts:
    """Reads Nova's usual files, or those of the arguments or OS_NOVA_CONFIG_DIR."""
    conf = cfg.ConfigOpts()
    logging.register_options(conf)
    folder = os.environ.get("OS_NOVA_CONFIG_DIR")
    conf(
        list(arguments),
        project="nova",
        prog="nova-holistic-api",
        version=metadata.version("nova-holistic"),
        default_config_files=[os.path.join(folder, "nova.conf")] if folder else None,
    )
    return conf


def set_up_process(conf: cfg.ConfigOpts) -> None:
    logging.setup(conf, "nova-holistic-api")
    runtime.share_arenas()
    sys.setswitchinterval(runtime.SWITCH_INTERVAL)


def own_threads(conf: cfg.ConfigOpts) -> int:
    """The number of threads for our own server. Call it before creating the app."""
    options.register_opts(conf)
    conf.set_default("threads", limits.THREADS, "holistic_api")
    return int(conf.holistic_api.threads)


def main() -> None:
    from cheroot import wsgi

    from nova_holistic.api import application

    try:
        conf = configure(sys.argv[1:])
        set_up_process(conf)
        threads = own_threads(conf)
        app = application.create(conf)
        address = (conf.holistic_api.bind_host, conf.holistic_api.bind_port)
        server = wsgi.Server(address, app, threads, request_queue_size=_BACKLOG)
        server.max_request_header_size = 2**16
        server.prepare()
    except (ConfigurationError, cfg.Error, OSError) as error:
        print(f"nova-holistic-api: error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    LOG.info("Listening on %s, port %d", *server.bind_addr[:2])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        server.serve()
    except KeyboardInterrupt:
        LOG.info("Stopping")
    finally:
        server.stop()
