"""``Prefilters`` beside Nova's own scheduler, on one database of aggregates."""

import itertools
from types import SimpleNamespace
from unittest import mock

import oslo_messaging
import pytest
import sqlalchemy as sa
from nova import context, exception, objects
from nova.db.api import api as api_db
from nova.db.api import models
from nova.scheduler import request_filter
from nova.scheduler.manager import SchedulerManager
from nova.virt import hardware
from oslo_config import cfg
from oslo_db.sqlalchemy import enginefacade
from oslo_utils import uuidutils

from nova_holistic.scheduler.candidates.prefilters import Prefilters
from nova_holistic.scheduler.placement.query import Query

objects.register_all()

CONTEXT = context.RequestContext("user", "project", is_admin=True)
AGGREGATES = [
    {"availability_zone": "east"},
    {"availability_zone": "east", "filter_tenant_id": "ours"},
    {"availability_zone": "west", "filter_tenant_id2": "ours", "filter_tenant_id": "x"},
    {"filter_tenant_id": "theirs", "owner": "ours", "zone": "east"},
    {"FILTER_TENANT_ID": "ours", "filter-tenant-id": "ours"},
    {"trait:CUSTOM_A": "required"},
    {"trait:CUSTOM_A": "required", "trait:CUSTOM_B": "required"},
    {"trait:CUSTOM_C": "forbidden", "CUSTOM_D": "required"},
    {"trait:OWNER_NOVA": "required"},
]
OPTIONS = (
    "limit_tenants_to_placement_aggregate",
    "placement_aggregate_required_for_tenants",
    "enable_isolated_aggregate_filtering",
)
DEVICE, PORT = "00000000-0000-4000-8000-000000000001", uuidutils.generate_uuid()

needs_owner_filter = pytest.mark.skipif(
    not hasattr(request_filter, "owner_nova_filter"), reason="New in Nova 34."
)


@pytest.fixture(scope="module", autouse=True)
def engine():
    engine = sa.create_engine("sqlite://", poolclass=sa.StaticPool)
    tables = models.Aggregate, models.AggregateHost, models.AggregateMetadata
    models.BASE.metadata.create_all(engine, [each.__table__ for each in tables])
    with sa.orm.Session(engine) as session, session.begin():
        for n, metadata in enumerate(AGGREGATES):
            uuid = uuidutils.generate_uuid()
            session.add(models.Aggregate(id=n, uuid=uuid, name=uuid))
            session.add(models.AggregateHost(aggregate_id=n, host=f"h{n}"))
            session.add_all(
                models.AggregateMetadata(aggregate_id=n, key=key, value=value)
                for key, value in metadata.items()
            )
    facade = enginefacade.transaction_context()
    facade.configure(connection="sqlite://")
    facade.patch_engine(engine)
    undo = api_db.context_manager.patch_factory(facade)
    yield engine
    undo()


@pytest.fixture
def statements(engine):
    seen = []

    def record(connection, cursor, statement, *_):
        seen.append(statement)

    sa.event.listen(engine, "before_cursor_execute", record)
    yield seen
    sa.event.remove(engine, "before_cursor_execute", record)


@pytest.fixture(autouse=True)
def version_scan(monkeypatch):
    scan = mock.Mock(return_value=objects.service.SERVICE_VERSION)
    monkeypatch.setattr(objects.service, "get_minimum_version_all_cells", scan)
    return scan


@pytest.fixture
def turn_on():
    turned_on = []

    def turn_on(*names, group="scheduler"):
        for name in names:
            cfg.CONF.set_override(name, True, group)
            turned_on.append((name, group))

    yield turn_on
    for option in turned_on:
        cfg.CONF.clear_override(*option)


def spec(project="ours", zone=None, extra_specs=(), traits=(), **fields):
    flavor = objects.Flavor(vcpus=2, memory_mb=512, root_gb=1, ephemeral_gb=0, swap=0)
    flavor.extra_specs = dict(extra_specs)
    properties = objects.ImageMetaProps(traits_required=list(traits))
    image = objects.ImageMeta(disk_format="raw", properties=properties)
    defaults = {"scheduler_hints": {}, "requested_resources": [], "is_bfv": False}
    return objects.RequestSpec(
        project_id=project,
        availability_zone=zone,
        flavor=flavor,
        image=image,
        numa_topology=hardware.numa_get_constraints(flavor, image),
        **defaults | fields,
    )


def with_devices():
    def group(name):
        return objects.RequestGroup(
            requester_id=name, resources={"CUSTOM_GPU": 1}, use_same_provider=True
        )

    requests = [
        objects.InstancePCIRequest(request_id=DEVICE, alias_name="gpu", count=2),
        objects.InstancePCIRequest(request_id=PORT, alias_name=None, count=1),
    ]
    return spec(
        pci_requests=objects.InstancePCIRequests(requests=requests),
        requested_resources=list(
            map(group, [f"{DEVICE}-0", f"{DEVICE}-1", f"{PORT}-0"])
        ),
    )


def novas(asked):
    """The queries that Nova's scheduler sends, or its refusal."""
    queries = []

    def get_allocation_candidates(context, resources):
        queries.append(Query.parse(resources.to_querystring()))
        return [{"allocations": {}}], {}, None

    manager = mock.Mock(placement_client=SimpleNamespace())
    manager.placement_client.get_allocation_candidates = get_allocation_candidates
    try:
        SchedulerManager.select_destinations(
            manager, CONTEXT, spec_obj=asked.obj_clone(), return_objects=True
        )
    except oslo_messaging.ExpectedException as wrapper:
        return str(wrapper.exc_info[1])
    return queries


def ours(asked, prefilters=None):
    try:
        return (prefilters or Prefilters()).queries(None, CONTEXT, asked.obj_clone())
    except exception.NoValidHost as refusal:
        return str(refusal)


@pytest.mark.parametrize("switches", list(itertools.product([0, 1], repeat=3)), ids=str)
def test_the_queries_are_novas(turn_on, switches):
    turn_on(*itertools.compress(OPTIONS, switches), "image_metadata_prefilter")
    destination = objects.Destination(aggregates=[uuidutils.generate_uuid()])
    requests = [
        spec(),
        spec("theirs", "east"),
        spec("nobody", "nowhere"),
        spec(zone="west", requested_destination=destination),
        spec(extra_specs={"trait:CUSTOM_A": "required"}),
        spec(extra_specs={"trait:CUSTOM_A": "required"}, traits=["CUSTOM_B"]),
        spec(extra_specs={"trait:CUSTOM_A": "forbidden"}),
        spec(extra_specs={"hw:cpu_policy": "dedicated"}),
        spec(extra_specs={"accel:device_profile": "fpga"}),
        spec(scheduler_hints={"_nova_check_type": ["rebuild"]}),
        with_devices(),
    ]

    assert list(map(ours, requests)) == list(map(novas, requests))


def test_the_fallback_for_pinned_cpus_can_be_turned_off(turn_on):
    pinned = spec(extra_specs={"hw:cpu_policy": "dedicated"})
    assert len(ours(pinned)) == 2

    turn_on("disable_fallback_pcpu_query", group="workarounds")

    assert ours(pinned) == novas(pinned) and len(ours(pinned)) == 1


def test_all_aggregates_are_found_in_one_statement_without_their_hosts(
    turn_on, statements
):
    turn_on(*OPTIONS)

    (query,) = ours(spec(zone="east"))

    assert len(query.memberships) == 3
    assert len(statements) == 1 and "aggregate_hosts" not in statements[0]


def test_a_request_that_needs_no_aggregate_reads_nothing(statements):
    assert ours(spec()) and not statements


@needs_owner_filter
def test_no_request_scans_the_services(version_scan):
    prefilters = Prefilters()
    prefilters.refresh()
    version_scan.reset_mock()

    (query,) = ours(with_devices(), prefilters)

    assert query.to_querystring().count("OWNER_NOVA") == 3
    version_scan.assert_not_called()


@needs_owner_filter
def test_the_owner_is_required_once_the_last_compute_is_upgraded(version_scan):
    prefilters, asked, seen = Prefilters(), with_devices(), []
    for behind in (1, 0):
        version = request_filter.MIN_COMPUTE_VERSION_OWNER_TRAIT - behind
        version_scan.return_value = version
        prefilters.refresh()
        seen.append(ours(asked, prefilters))
        assert seen[-1] == novas(asked)

    assert seen[0] != seen[1]


@needs_owner_filter
def test_the_first_compute_of_a_new_cloud_counts_at_once(version_scan):
    prefilters = Prefilters()
    version_scan.return_value = 0
    prefilters.refresh()
    version_scan.return_value = objects.service.SERVICE_VERSION

    assert ours(spec(), prefilters) == novas(spec())
