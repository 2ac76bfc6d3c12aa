"""Keeping our RPC clients off the reply queues of Nova's services.

With ``use_queue_manager``, oslo.messaging names a reply queue HOSTNAME:PROCESSNAME:N,
and counts N from 1 in each process group. Two programs on a node that share a
``processname`` therefore share a queue, and each takes replies that the other awaits.
Our programs read a nova.conf that may name another program, so they ignore that name.
"""

import errno
import itertools
import socket

from oslo_concurrency import lockutils
from oslo_config import cfg
from oslo_messaging import opts

_GROUP = "oslo_messaging_rabbit"
_OPTIONS = ("use_queue_manager", "processname", "rabbit_transient_queues_ttl")
#: oslo.messaging keeps its count here, so this folder must be writable in any case.
_COUNTERS = "/dev/shm"

_reservations: list[socket.socket] = []


def name_service(conf: cfg.ConfigOpts, name: str) -> None:
    """Give a service queues that are its own, and that it finds again on a restart."""
    _register(conf)
    if conf[_GROUP].use_queue_manager:
        conf.set_override("processname", _reserve(name), _GROUP)
        # The count's lock is found through the global CONF, which has read no file.
        lockutils.set_defaults(_COUNTERS)


def name_at_random(conf: cfg.ConfigOpts) -> None:
    """Give a command random queue names, since several users may run it at once."""
    _register(conf)
    conf.set_override("use_queue_manager", False, _GROUP)
    # Where names are reused, operators may let unused queues stay for ever.
    conf.set_override("rabbit_transient_queues_ttl", 600, _GROUP)


def _register(conf: cfg.ConfigOpts) -> None:
    for group, options in opts.list_opts():
        if group == _GROUP:
            conf.register_opts([o for o in options if o.name in _OPTIONS], _GROUP)


def _reserve(name: str) -> str:
    """The first of NAME, NAME-2, NAME-3... that no other process on the node has.

    A name is held by binding an abstract socket, which never listens. Unlike a lock
    file it needs no folder, is seen by containers that use the node's network, and
    lasts just as long as this process and the workers that it forks.
    """
    reservation = socket.socket(socket.AF_UNIX)
    _reservations.append(reservation)
    candidate, numbers = name, itertools.count(2)
    while True:
        try:
            reservation.bind(f"\0{candidate}")
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            candidate = f"{name}-{next(numbers)}"
        else:
            return candidate
