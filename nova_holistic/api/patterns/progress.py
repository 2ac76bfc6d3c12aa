"""How far each component has got, by Heat's resources and events."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nova_holistic.patterns.rendering import component_of
from nova_holistic.store.tables import Status

Entry = Mapping[str, Any]

_LONGEST_REASON = 1000


def components(pattern: Entry, resources: Iterable[Entry]) -> list[dict[str, Any]]:
    """Return each component's status. ``resources`` are those of a new stack."""
    done, begun = Counter[str | None](pattern["stack"].get("done", {})), set()
    if pattern["status"] == Status.DEPLOYED:
        done = Counter(pattern["components"])
    for each in resources:
        name, state = component_of(each["resource_name"]), each["resource_status"]
        done[name] += state == "CREATE_COMPLETE"
        if state.startswith("CREATE"):
            begun.add(name)

    def status(name: str, servers: int) -> str:
        if name == pattern["stack"].get("culprit"):
            return "failed"
        if done[name] == servers:
            return "complete"
        return "running" if name in begun else "waiting"

    return [
        {"name": name, "done": done[name], "servers": n, "status": status(name, n)}
        for name, n in pattern["components"].items()
    ]


def failure(stack: Entry, events: Sequence[Entry]) -> dict[str, Any] | None:
    """Return why creation failed. Return None if it did not, even if an update did."""
    failed = [each for each in events if each["resource_status"] == "CREATE_FAILED"]
    names = {each["resource_name"] for each in failed}
    if stack["stack_status"] != "CREATE_FAILED" and stack["stack_name"] not in names:
        return None
    made = {e["resource_name"] for e in events if "COMPLETE" in e["resource_status"]}
    first = failed[0] if failed else {}
    reason = first.get("resource_status_reason") or stack["stack_status_reason"]
    return {
        "reason": reason[:_LONGEST_REASON],
        "culprit": component_of(first.get("resource_name", "")),
        "done": Counter(filter(None, map(component_of, made))),
    }
