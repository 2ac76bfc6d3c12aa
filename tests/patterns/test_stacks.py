"""When the API may delete a stack. Heat's answers are made up, to force each case."""

import time

import pytest

from nova_holistic.api.patterns.stacks import Stacks


class Heat:
    def __init__(self, status, *events):
        self.stack = status and {
            "id": "1",
            "stack_name": "s",
            "stack_status": status,
            "stack_status_reason": "why",
        }
        self.events = [{"resource_name": n, "resource_status": s} for n, s in events]
        self.calls = []

    def find(self, path):
        return self.stack and {"stack": self.stack}

    def get(self, path, **query):
        return {"events": self.events}

    def call(self, method, path):
        self.calls.append(method)


def tended(heat, status, **known):
    stack = {"name": "s", "keep": False, "asked": time.time(), **known}
    pattern = {"id": "p", "status": status, "stack": stack}

    def ask(method, key, origin, **changes):
        pattern.update(changes)
        return True

    for _ in range(2):
        Stacks(heat, ask).reconcile(dict(pattern))
    return pattern


@pytest.mark.parametrize(
    ("events", "status", "calls"),
    [
        ([("s", "CREATE_FAILED")], "FAILED", ["DELETE"]),
        ([("s", "CREATE_COMPLETE"), ("added", "CREATE_FAILED")], "DEPLOYED", []),
    ],
)
def test_only_the_rollback_of_its_creation_is_a_failure(events, status, calls):
    heat = Heat("ROLLBACK_COMPLETE", *events)

    assert tended(heat, "DEPLOYING", id="1")["status"] == status and heat.calls == calls


def test_a_stack_that_heat_may_yet_make_is_waited_for():
    assert tended(Heat(None), "DELETING")["status"] == "DELETING"
    assert tended(Heat(None), "DELETING", asked=0)["status"] == "DELETED"
    assert tended(Heat(None), "DELETING", id="1")["status"] == "DELETED"
