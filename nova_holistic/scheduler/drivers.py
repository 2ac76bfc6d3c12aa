"""``[scheduler] driver``: a driver is a scheduler manager, loaded by name."""

from typing import Any

from oslo_config import cfg
from oslo_log import log as logging

from nova_holistic import conf
from nova_holistic.model.errors import ConfigurationError
from nova_holistic.solver.registry import load_class

LOG = logging.getLogger(__name__)

NAMESPACE = "nova.scheduler.driver"


def install() -> None:
    """Make Nova's scheduler service run the configured driver."""
    from nova import service

    conf.register_opts(cfg.CONF)
    # A dotted string, so that no manager is imported before nova.conf is parsed:
    # host discovery takes its interval when the manager's class is defined.
    service.SERVICE_MANAGERS["nova-scheduler"] = f"{__name__}.create_manager"


def create_manager(*args: Any, **kwargs: Any) -> Any:
    from nova_holistic.scheduler.placement import client

    name = cfg.CONF.scheduler.driver
    try:
        driver: Any = load_class("scheduler driver", NAMESPACE, name)
        manager = driver(*args, **kwargs)
    except (ConfigurationError, cfg.ConfigFileValueError) as error:
        LOG.critical("Cannot start the scheduler: %s", error)
        raise SystemExit(f"Cannot start the scheduler: {error}") from None
    # The workers would inherit one socket, and read each other's answers from it.
    client.close_connections()
    LOG.info("Using the %s scheduler driver", name)
    return manager
