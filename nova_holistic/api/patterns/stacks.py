"""Creates and deletes a pattern's Heat stack, and keeps the pattern's status current.

Each step is idempotent. A polling thread takes it, or any request that reads the
pattern.
"""

import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from oslo_log import log as logging

from nova_holistic.api.patterns import progress
from nova_holistic.live.service import CloudError, NotInCatalog, Service
from nova_holistic.store.tables import Status
from nova_holistic.wire import RequestError

LOG = logging.getLogger(__name__)

#: A pattern, as the scheduler's ``show_pattern`` returns it.
Summary = Mapping[str, Any]

_POLL_SECONDS = 2
#: Seconds that Heat may take to accept a stack.
_ACCEPT_SECONDS = 360


class Stacks:
    def __init__(self, heat: Service, ask: Callable[..., Any]) -> None:
        self._heat, self._ask = heat, ask

    def create(
        self, pattern: Summary, contents: Mapping[str, Any], keep: bool, minutes: int
    ) -> None:
        """``contents`` has the template, files, environment and parameters."""
        name = f"{pattern['name']}-{pattern['id'][:8]}"
        stack = {"name": name, "keep": keep, "asked": time.time()}
        if not (pattern := self._advance(pattern, Status.DEPLOYING, stack)):
            return
        body = {
            "stack_name": name,
            **contents,
            # So that Heat frees what it has made, even if nobody is watching.
            "disable_rollback": keep,
            # Without it, Heat gives up after its stack_action_timeout, an hour.
            "timeout_mins": minutes,
        }
        try:
            made = self._heat.call("POST", "/stacks", body)["stack"]
        except CloudError as error:
            fields: dict[str, Any] = {"reason": error.reason or "Heat gave no answer."}
            LOG.warning("Cannot create the stack %s: %s", name, error)
            if isinstance(error, NotInCatalog) or 400 <= (error.status or 0) < 500:
                # After any other error, it may have been made all the same.
                fields["name"] = None
            self._advance(pattern, Status.FAILED, fields)
        else:
            self._advance(pattern, Status.DEPLOYING, {"id": made["id"]})
        self._watch(pattern["id"])

    def delete(self, pattern: Summary) -> None:
        while pattern and pattern["status"] != Status.DELETING:
            changed = self._advance(pattern, Status.DELETING, {})
            pattern = changed or self._read(pattern["id"])
        if pattern and self.reconcile(pattern):
            self._watch(pattern["id"])

    def reconcile(self, pattern: Summary) -> bool:
        """Take one step, and return whether more are needed."""
        status, known = pattern["status"], pattern["stack"]
        needs_cleanup = (
            status == Status.FAILED and "name" in known and not known["keep"]
        )
        if status not in (Status.DEPLOYING, Status.DELETING) and not needs_cleanup:
            return False
        stack = self._stack(known)
        is_awaited = "name" in known and "id" not in known
        if not stack and is_awaited and time.time() < known["asked"] + _ACCEPT_SECONDS:
            return True
        if status == Status.DEPLOYING:
            return self._follow(pattern, stack)
        if not stack:
            gone = Status.FAILED if needs_cleanup else Status.DELETED
            self._advance(pattern, gone, {"name": None, "id": None})
            return False
        state = stack["stack_status"]
        if needs_cleanup and not state.startswith(("CREATE", "ROLLBACK", "DELETE")):
            # The owner has since changed the stack, so do not delete it.
            self._advance(pattern, status, {"keep": True})
            return False
        if state == "DELETE_FAILED" and known.get("is_deleting"):
            reason = f"Its stack cannot be deleted: {stack['stack_status_reason']}"
            fields = {"reason": reason, "keep": True, "is_deleting": None}
            self._advance(pattern, Status.FAILED, fields)
            return False
        if state != "DELETE_IN_PROGRESS" and not (
            needs_cleanup and "PROGRESS" in state
        ):
            self._heat.call("DELETE", _path(stack["stack_name"], stack["id"]))
            self._advance(pattern, status, {"id": stack["id"], "is_deleting": True})
        return True

    def progress(self, pattern: Summary) -> list[dict[str, Any]]:
        known, found = pattern["stack"], None
        if pattern["status"] == Status.DEPLOYING and "id" in known:
            found = self._heat.find(f"{_path(known['name'], known['id'])}/resources")
        return progress.components(pattern, found["resources"] if found else ())

    def _follow(self, pattern: Summary, stack: Summary | None) -> bool:
        if not stack or stack["stack_status"].startswith("DELETE"):
            self._advance(pattern, Status.FAILED, {"reason": "Its stack is gone."})
            return True
        state, fields = stack["stack_status"], {"id": stack["id"]}
        if state == "CREATE_IN_PROGRESS":
            return True
        if state == "CREATE_FAILED" or state.startswith("ROLLBACK"):
            # Read the events, because a rollback deletes the resources.
            path = f"{_path(stack['stack_name'], stack['id'])}/events"
            found = self._heat.get(path, resource_action="CREATE", sort_dir="asc")
            if failure := progress.failure(stack, found["events"]):
                self._advance(pattern, Status.FAILED, fields | failure)
                return True
        self._advance(pattern, Status.DEPLOYED, fields)
        return False

    def _stack(self, known: Summary) -> Summary | None:
        if "name" not in known:
            return None
        path = _path(known["name"], known.get("id"))
        found = self._heat.find(f"{path}?resolve_outputs=false")
        stack: Summary | None = found and found["stack"]
        return None if stack and stack["stack_status"] == "DELETE_COMPLETE" else stack

    def _read(self, key: str) -> Any:
        return self._ask("show_pattern", key=key, in_full=False)

    def _advance(self, pattern: Summary, status: str, fields: Summary) -> Any:
        """Return the updated pattern, or None if its status has changed meanwhile."""
        merged = {**pattern["stack"], **fields}
        stack = {key: value for key, value in merged.items() if value is not None}
        change = {"origin": pattern["status"], "status": str(status), "stack": stack}
        is_done = self._ask("advance_pattern", key=pattern["id"], **change)
        return {**pattern, "status": status, "stack": stack} if is_done else None

    def _watch(self, key: str) -> None:
        def watch() -> None:
            while True:
                time.sleep(_POLL_SECONDS)
                try:
                    if not ((pattern := self._read(key)) and self.reconcile(pattern)):
                        return
                except (CloudError, RequestError) as error:
                    LOG.warning("Cannot follow the pattern %s: %s", key, error)
                    # The user's token has expired, or does not allow it.
                    if error.status in (401, 403):
                        return
                    time.sleep(10 * _POLL_SECONDS)

        threading.Thread(target=watch, name="pattern", daemon=True).start()


def _path(name: str, key: str | None) -> str:
    return f"/stacks/{name}/{key}" if key else f"/stacks/{name}"
