"""The options of the scheduler."""

from oslo_config import cfg

from nova_holistic.model.scheduler_mode import SchedulerMode
from nova_holistic.model.settings import DEFAULTS
from nova_holistic.model.usage import UsageSettings

SCHEDULER_OPTS: list[cfg.Opt] = [
    cfg.StrOpt(
        "driver",
        default="holistic",
        help="""
The scheduler that ``nova-scheduler-holistic`` runs, by its name in the
``nova.scheduler.driver`` entry point.

``holistic`` places server groups jointly. ``filter_scheduler`` is Nova's own
scheduler, unchanged, for rolling back; it ignores ``holistic:`` hints.
""",
    ),
]

VOLUME_SECRET = cfg.StrOpt(
    "volume_secret",
    secret=True,
    help="""
The key of the tokens that send patterns' volumes to their pools: 32 random
characters or more, the same here and in cinder.conf.

Set it only once Cinder runs ``HolisticFilter``. Without it, a pattern that has a
rule for a volume is refused.
""",
)

HOLISTIC_OPTS: list[cfg.Opt] = [
    cfg.StrOpt(
        "mode",
        default=SchedulerMode.ACTIVE.value,
        choices=[mode.value for mode in SchedulerMode],
        help="""
Who places servers. With ``active``, this scheduler does.

With ``shadow``, Nova's own code decides and claims, so no ``holistic:`` rule is
enforced. This scheduler decides afterwards, claims nothing, and logs each request
that it would have answered differently.
""",
    ),
    cfg.ListOpt(
        "topology_levels",
        default=list(DEFAULTS.topology_levels),
        help="""
The ways in which hosts are divided, such as ``row,rack,power``.

A host's domain at a level is the value of the aggregate property of that name.
Levels need not nest. ``zone`` and ``host`` always exist and ``size`` is
reserved. Where soft rules compete, the level listed first wins.
""",
    ),
    cfg.MultiStrOpt(
        "default_rules",
        default=[],
        sample_default=["soft-anti-affinity: rack=soft-spread"],
        help="""
Rules for every server group with a given Nova policy, as
``POLICY: RULE, RULE...``. Repeat the option for each policy.

A rule is a hint, with or without its ``holistic:`` prefix, such as
``anti-affinity: rack=spread, rack:max_servers=4``. Flavors and hints override
these. There are none by default.
""",
    ),
    cfg.ListOpt(
        "constraints",
        default=list(DEFAULTS.constraints),
        help="""
Constraint plugins, by their names in the ``nova_holistic.constraints`` entry
point.

``one_host``, ``capacity``, ``group_policy``, ``topology``, ``server_rules``,
``size``, ``policies`` and ``networks`` enforce the hard rules, so they run whether
or not they are listed.
""",
    ),
    cfg.ListOpt(
        "costs",
        default=list(DEFAULTS.costs),
        help="""
Cost plugins, by their names in the ``nova_holistic.costs`` entry point.

``wishes`` (soft rules) and ``policies`` (warnings) outrank the others, which are
added up. Of those two, the first listed wins; ``policies`` runs even if it is not
listed. Also shipped: ``packing``, ``spreading`` and ``project_closeness``.
""",
    ),
    cfg.DictOpt(
        "cost_multipliers",
        default={},
        help="""
How much each cost counts, such as ``packing:5,project_closeness:0.5``.

Multipliers are positive and default to 1, at which a shipped cost counts about
as much as one Nova weigher.
""",
    ),
    cfg.StrOpt(
        "solver",
        default=DEFAULTS.solver,
        help="""
The MILP solver: ``highs``, ``cbc``, or PuLP's name for any other solver that is
installed, such as ``GUROBI``.
""",
    ),
    cfg.FloatOpt(
        "time_limit",
        default=DEFAULTS.time_limit,
        min=0.001,
        help="""
Seconds that the solver may spend on one decision, and that a large cloud may be
searched for hosts that pass the filters.

At the limit the best plan so far is used. If there is none, a greedy search
gets as long again (a second at least), and then the request is refused as out
of time.
""",
    ),
    cfg.FloatOpt(
        "batch_window",
        default=0.0,
        min=0.0,
        max=30.0,
        help="""
Seconds that a boot into a server group waits for others into the same group, so
that they are solved together.

Boots that arrive while their group is busy are batched even at 0. It does not
delay moves, or requests without a group.
""",
    ),
    cfg.FloatOpt(
        "reschedule_wait",
        default=600.0,
        min=0.0,
        max=86400.0,
        help="""
Seconds that a request may wait for another server's build or resize to end.

Nova sends a failed build to an alternate host without asking the scheduler. A request
waits only if that could break one of its hard rules, and every other host that fits
has failed builds. When the time is up it takes such a host, or else is refused.
Raise this if builds take longer, as on bare metal, and keep it below
``[DEFAULT] long_rpc_timeout``.
""",
    ),
    cfg.FloatOpt(
        "neutron_timeout",
        default=10.0,
        min=0.1,
        max=600.0,
        help="""
Seconds that a decision waits for each answer from Neutron about a routed network.

It then goes on without what it asked for, as stock Nova would, and logs a warning.
Further decisions do not ask until that call ends, or for a minute at most.
""",
    ),
    cfg.IntOpt(
        "shortlist_threshold",
        default=250,
        min=0,
        help="""
The number of compute nodes from which a cloud counts as large.

In a large cloud, Nova and the solver see only a shortlist of hosts. In a smaller one
the answer is always the one that seeing every candidate would give. A worker counts the
nodes again as requests arrive. Once it finds the cloud large, that lasts until it is
restarted.
""",
    ),
    cfg.FloatOpt(
        "index_refresh_interval",
        default=5.0,
        min=0.1,
        help="""
Seconds between each worker's polls of the cells, for its index of a large cloud.
A small cloud's nodes are counted this often, at most.

An index that is out of date costs time and evenness, never correctness.
""",
    ),
    cfg.IntOpt(
        "max_size",
        default=DEFAULTS.max_size,
        min=1,
        help="""
The largest ``holistic:size`` accepted.

It bounds the work that one boot can cause, and how much a tenant can learn
about free capacity by trying sizes.
""",
    ),
    cfg.IntOpt(
        "max_racks_per_project",
        default=DEFAULTS.max_racks_per_project,
        min=0,
        help="""
The most racks that one project's servers may occupy, or 0 for no limit.

Needs the ``project_rack_limit`` constraint. Under a limit, hosts without a rack
take no servers.
""",
    ),
    cfg.StrOpt(
        "project_rack_level",
        default=DEFAULTS.project_rack_level,
        help="The level whose domains ``max_racks_per_project`` counts.",
    ),
    cfg.BoolOpt(
        "relax_rules_on_evacuate",
        default=False,
        help="""
Let an evacuation break ``holistic:`` rules where it would otherwise be refused.

Only the rules that stand in the way are relaxed, and they become soft rules. The
group's own Nova policy is never relaxed.
""",
    ),
    cfg.ListOpt(
        "relaxed_groups",
        default=[],
        help="""
UUIDs of server groups whose ``holistic:`` rules are relaxed, as under
``relax_rules_on_evacuate``, for every boot and move.
""",
    ),
    cfg.ListOpt(
        "policy_dir",
        default=[],
        help="""
The directory of Datalog policies: its ``.dl``, ``.yaml`` and ``.json`` files.

Several may be listed, and so may single files and names in the library, as in
``/etc/nova/placement.d,memory-headroom``. They are read again on SIGHUP; if any
is broken, the last good set stays.
""",
    ),
    cfg.URIOpt(
        "policy_url",
        schemes=["http", "https"],
        secret=True,
        help="""
A URL that is polled for one more policy file.

The last good copy is kept under ``state_path``, and serves while the URL fails.
With no copy and no answer, the scheduler does not start.
""",
    ),
    cfg.FloatOpt(
        "policy_poll_interval",
        default=60.0,
        min=0.1,
        help="Seconds between each worker's polls of ``policy_url``.",
    ),
    cfg.StrOpt(
        "usage_source",
        default=UsageSettings().source,
        help="""
Where policies' measured use comes from, by its name in the ``nova_holistic.usage``
entry point: ``prometheus``, or ``aetos``, which takes the credentials in
``[placement]``.
""",
    ),
    cfg.URIOpt(
        "usage_url",
        secret=True,
        help="""
The URL of that source, such as ``http://HOST:9090``. Aetos is otherwise found in
the catalog. With no source, each server is taken to use all of its flavor.
""",
    ),
    cfg.IntOpt(
        "usage_max_age",
        default=UsageSettings().max_age,
        min=1,
        help="Seconds after which a reading is stale, and counts as missing.",
    ),
    cfg.FloatOpt(
        "usage_refresh_interval",
        default=60.0,
        min=0.1,
        help="Seconds between each worker's readings of the meters that policies use.",
    ),
    cfg.IntOpt(
        "hold_seconds",
        default=900,
        min=5,
        help="""
Seconds for which a pattern's room is held. A server that boots later is placed
within the pattern's rules, if there is room then.
""",
    ),
    cfg.IntOpt(
        "hold_check_interval",
        default=30,
        min=1,
        help="""
Seconds between the rounds that release expired holds and repair others. The search
for leaked claims runs as often, and at least every 30 seconds.
""",
    ),
    VOLUME_SECRET,
]
for _option in HOLISTIC_OPTS:
    _option.mutable = True

HOLISTIC_OPTS += [
    cfg.PortOpt(
        "metrics_port",
        default=0,
        help="""
The port on which the scheduler serves Prometheus metrics, summed over its
workers, or 0 for none. They are served without authentication.
""",
    ),
    cfg.IPOpt(
        "metrics_address",
        default="127.0.0.1",
        help="The address on which metrics are served.",
    ),
]

COORDINATION_OPTS: list[cfg.Opt] = [
    cfg.StrOpt(
        "backend_url",
        default="file://$state_path/holistic-locks",
        secret=True,
        help="""
The tooz backend that holds a lock for each server group, such as
``redis://HOST:6379`` or ``etcd3+http://HOST:2379``.

The default, ``file://$state_path/holistic-locks``, serves the workers of one node.
The lock only saves work: rules hold among schedulers that share none, and while
the backend is down.
""",
    ),
]
