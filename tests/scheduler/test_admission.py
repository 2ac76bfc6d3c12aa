"""Telling a move from an evacuation, which must not depend on Placement."""

from types import SimpleNamespace

import pytest
from nova import context
from oslo_utils import timeutils

from nova_holistic.decision.request import Operation
from nova_holistic.model.settings import DEFAULTS
from nova_holistic.scheduler import admission
from nova_holistic.scheduler.request import NovaRequest
from nova_holistic.scheduler.state.locator import ServerLocator

MOVE, EVACUATION = Operation.MOVE, Operation.EVACUATION


class OneServer(ServerLocator):
    """Its cell answers, and there is no Placement to ask."""

    def __init__(self, instance, migration):
        super().__init__(context.get_admin_context(), None, None, ())
        self._row = instance, migration

    def booted(self, servers):
        return set(servers)

    def _mappings(self, servers):
        cell = SimpleNamespace(uuid="cell", is_cell0=lambda: False)
        return [SimpleNamespace(instance_uuid="s", project_id="p", cell_mapping=cell)]

    def ask(self, cells, read, *args):
        return {"cell": {"s": self._row}}


@pytest.mark.parametrize(
    ("host", "migration_type", "expected"),
    [
        pytest.param(None, None, (MOVE, None, None), id="unshelve"),
        pytest.param("h1", "live-migration", (MOVE, "h1", None), id="live migration"),
        pytest.param("h1", "resize", (MOVE, "h1", "m"), id="resize"),
        pytest.param("h1", "evacuation", (EVACUATION, "h1", None), id="evacuation"),
        pytest.param("h2", "evacuation", (MOVE, "h2", None), id="evacuated earlier"),
    ],
)
def test_a_move_is_classified_without_placement(
    monkeypatch, host, migration_type, expected
):
    now = timeutils.utcnow()
    instance = SimpleNamespace(host=host, launched_at=now, task_state="busy")
    migration = migration_type and SimpleNamespace(
        uuid="m",
        migration_type=migration_type,
        source_compute="h1",
        status="pre-migrating",
        created_at=now,
    )
    locator = OneServer(instance, migration)
    worker = SimpleNamespace(locator=lambda _: locator, settings=DEFAULTS)
    monkeypatch.setattr(NovaRequest, "of", lambda *args, **fields: (args[-1], fields))

    operation, fields = admission.classify(worker, None, None, ["s"])

    assert (operation, fields["source"], fields["resize"]) == expected
