"""Asking the cloud's other schedulers how they run."""

from typing import Any

import oslo_messaging as messaging
from nova import context as nova_context
from nova import objects, rpc, servicegroup
from nova.scheduler import rpcapi
from oslo_config import cfg

from nova_holistic import wire
from nova_holistic.model.scheduler_mode import SchedulerMode
from nova_holistic.scheduler.concurrency import each

#: A scheduler that has just died still counts as up, and the API's caller is waiting.
_ANSWER_SECONDS = 3


def scheduler_hosts() -> list[str]:
    """The hosts whose schedulers are up."""
    admin = nova_context.get_admin_context()
    services = objects.ServiceList.get_by_binary(admin, "nova-scheduler", True)
    is_up = servicegroup.API().service_is_up
    return sorted(service.host for service in services if is_up(service))


def client(host: str | None, seconds: float) -> Any:
    """Calls a host's IdentityEndpoint. With no host, it calls the shared queue."""
    target = messaging.Target(
        topic=rpcapi.RPC_TOPIC, server=host, namespace=wire.NAMESPACE, version="1.0"
    )
    return rpc.get_client(target).prepare(timeout=seconds, retry=0)


def is_in_shadow_mode(host: str, seconds: float = _ANSWER_SECONDS) -> bool:
    """False too for a scheduler that is silent, or that has no such mode."""
    try:
        mode = client(host, seconds).call(nova_context.get_admin_context(), "mode")
    except messaging.MessagingException:
        return False
    return bool(mode == SchedulerMode.SHADOW)


def shadow_hosts(own_mode: SchedulerMode) -> list[str]:
    """The hosts whose schedulers are in shadow mode, this one included.

    All schedulers share one queue, so any of them may get the next request.
    """
    own = cfg.CONF.host
    found = each(is_in_shadow_mode, set(scheduler_hosts()) - {own})
    found[own] = own_mode is SchedulerMode.SHADOW
    return sorted(host for host, is_shadow in found.items() if is_shadow)
