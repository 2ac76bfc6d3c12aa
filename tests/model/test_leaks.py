"""Which claims are proved to be unused. The server is on a, with a claim on b too."""

import datetime

import pytest

from nova_holistic.model.leaks import Action, Event, History, Migration

NOW = datetime.datetime(2030, 1, 1)
TIMED_OUT = Event("rebuild_server", "Error", "File rpcapi.py, in select_destinations")
ASKING = Event("rebuild_server", None, None)
SENT = Event("rebuild_server", "Success", None)
NOT_SENT = Event("rebuild_server", "Error", "File rpcapi.py, in rebuild_instance")
REBUILDING = Event("compute_rebuild_instance", None, None)
REBUILT = Event("compute_rebuild_instance", "Success", None)


def ago(minutes):
    return NOW - datetime.timedelta(minutes=minutes)


def action(*events, age=1):
    return Action(ago(age), events)


def move(kind, status, source="a", dest=None, age=1):
    return Migration("m", kind, status, source, dest, ago(age), ago(age))


def evacuation(*args, **kwargs):
    return move("evacuation", *args, **kwargs)


def history(*records, **state):
    return History(
        NOW,
        **{"vm_state": "active", "node": "a", **state},
        migrations=[each for each in records if isinstance(each, Migration)],
        actions=[each for each in records if isinstance(each, Action)],
    )


def word(verdict):
    return "doubt" if verdict.doubt else "unused" if verdict.is_leak else "in use"


STUCK = (evacuation("accepted"), action(TIMED_OUT))
CASES = {
    "unused": {
        "a boot in cell0, or a deleted server": history(is_gone=True, node=None),
        "an evacuation that timed out": history(*STUCK, task_state="rebuilding"),
        "the same, tried again and done": history(
            evacuation("done", "c", "a"),
            evacuation("accepted", "c"),
            action(TIMED_OUT),
            action(SENT, REBUILT),
        ),
        "an unshelve that timed out": history(
            action(TIMED_OUT), node=None, vm_state="shelved_offloaded"
        ),
        "a migration that was rolled back": history(move("migration", "error")),
        "a task that moves nothing": history(task_state="image_uploading"),
        "an evacuation's source that has restarted": history(
            evacuation("completed", "b", "a"), evacuation("accepted", "b", age=2)
        ),
        "a failed move that a good one followed": history(
            move("migration", "error", "c", "b"),
            move("migration", "confirmed", "c", "a"),
        ),
    },
    "in use": {
        "its own node": history(node="b"),
        "its own node, soft-deleted": history(node="b", vm_state="soft-delete"),
        "a build": history(vm_state="building", node=None),
        "an evacuation's source": history(evacuation("done", "b", "a")),
        "the source in an evacuation's unused record": history(
            evacuation("accepted", "b")
        ),
        "a second evacuation from a host that had restarted": history(
            evacuation("completed", "b", "c", age=9), evacuation("done", "b", "a")
        ),
        "an evacuation that the conductor has not seen": history(*STUCK, action()),
        "an evacuation that is being scheduled": history(*STUCK, action(ASKING)),
        "an evacuation that the host has not seen": history(*STUCK, action(SENT)),
        "an evacuation that is rebuilding": history(action(SENT, REBUILDING)),
        "one that goes on after a reset and a failed second": history(
            action(SENT), *STUCK, task_state="rebuilding"
        ),
        "an unshelve that the API has only begun": history(
            action(TIMED_OUT),
            node=None,
            vm_state="shelved_offloaded",
            task_state="unshelving",
        ),
        "a live migration, after a reset": history(move("live-migration", "accepted")),
        "a long live migration": history(
            move("live-migration", "running", dest="b", age=600)
        ),
        "a resize that is not confirmed": history(vm_state="resized"),
        "a revert": history(
            move("resize", "reverted", "b", "a"), task_state="resize_reverting"
        ),
    },
    "doubt": {
        "an evacuation that may have been sent": history(action(NOT_SENT)),
        "an evacuation whose conductor died": history(action(ASKING, age=61)),
        "a migration whose conductor died": history(
            move("migration", "pre-migrating", age=61)
        ),
        "a failed live migration's destination": history(
            move("live-migration", "error", dest="b")
        ),
        "a failed resize's source": history(move("resize", "error", "b", "a")),
        "a server whose node was renamed": history(node="old"),
        "a server with no node that is not shelved": history(
            node=None, vm_state="error"
        ),
    },
}


@pytest.mark.parametrize(
    ("expected", "found"),
    [
        pytest.param(expected, found, id=f"{expected}: {name}")
        for expected, cases in CASES.items()
        for name, found in cases.items()
    ],
)
def test_a_claim_on_another_node(expected, found):
    assert word(found.verdict("b", {"a", "b"})) == expected


def test_a_source_that_restarts_during_a_stuck_evacuation_hides_no_leak():
    found = history(evacuation("completed"), action(TIMED_OUT), task_state="rebuilding")

    assert word(found.verdict("b", {"b"})) == "unused"


@pytest.mark.parametrize(
    ("status", "held", "expected"),
    [
        ("running", {"a"}, "in use"),
        ("error", set(), "in use"),
        ("error", {"a"}, "doubt"),
    ],
)
def test_a_migrations_claim_is_never_freed_from_under_its_server(
    status, held, expected
):
    migration = move("live-migration", status)

    verdict = history(migration).verdict_on_migration(migration, "a", held)

    assert word(verdict) == expected


def test_only_a_migration_that_reached_no_host_is_rolled_back():
    failed = move("resize", "error")

    assert history(failed).not_rolled_back == failed
    assert not history(failed, task_state="resize_prep").not_rolled_back
    assert not history(failed, move("resize", "confirmed")).not_rolled_back
    assert not history(move("resize", "error", dest="b")).not_rolled_back
    assert not history(evacuation("error")).not_rolled_back
