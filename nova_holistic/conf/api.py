"""The options of nova-holistic-api."""

from oslo_config import cfg

API_OPTS: list[cfg.Opt] = [
    cfg.StrOpt(
        "locality_secret",
        secret=True,
        help="""
The key from which tenants' opaque domain ids are made: 32 random characters or
more, the same on every node. ``nova-holistic-api`` does not start without it.

Changing it changes every id.
""",
    ),
    cfg.HostAddressOpt(
        "bind_host",
        default="127.0.0.1",
        help="The address on which the ``nova-holistic-api`` command listens.",
    ),
    cfg.PortOpt("bind_port", default=8790, help="Its port."),
    cfg.IntOpt(
        "threads",
        min=8,
        help="""
The threads of one process of the API. The limits on each project's open
requests are shares of this number.

The ``nova-holistic-api`` command starts this many, 128 by default. Under a WSGI
server, set it to the number that the server gives each process. If it is not
set there, no request waits for its turn, and a project gets 429 sooner.
""",
    ),
]
